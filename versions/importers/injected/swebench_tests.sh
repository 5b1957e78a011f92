# check.py runs this in bash, and reads what is printed after the mark.
# With neither a network nor a shelf, an install that needs a package fails at once, and the tests go on.
[ -d /run/runner/shelf ] || export PIP_NO_INDEX=1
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
