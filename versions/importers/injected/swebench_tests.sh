# check.py runs this in bash, and reads what is printed after the mark.
export PIP_NO_INDEX=1  # there is no network, so an install that needs one fails at once, and the tests go on
@PREPARE@
set +x
cd /testbed || exit

# `restore` has put these back as the image had them, and the image's set-up may have edited some.
for path in @TOUCHED@; do
    git --literal-pathspecs checkout -q @COMMIT@ -- "$path" 2> /dev/null
done
# With no repository, as the agent may have left that in any state.
git --git-dir=/dev/null apply --whitespace=nowarn /hidden/tests.patch || exit

printf '\n>>>>> The tests begin\n'
@RUN@
