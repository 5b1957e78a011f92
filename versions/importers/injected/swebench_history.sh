# Leaves /testbed/.git with the history of HEAD, the tags on it, and no later commit. $1 is the base commit.
cd /testbed
if ! git merge-base --is-ancestor "$1" HEAD || [ "$(git rev-list --count "$1..HEAD")" -gt 1 ]; then
    echo "/testbed is neither at $1 nor at the one commit that SWE-bench adds to it" >&2
    exit 1
fi
head=$(git rev-parse HEAD)
branch=$(git symbolic-ref -q HEAD || echo HEAD)
for remote in $(git remote); do git remote remove "$remote"; done
mkdir -p .git/kept/objects/pack .git/kept/refs
git for-each-ref --merged HEAD --format='%(objectname) %(refname)' refs/tags > .git/kept/packed-refs
{ echo "$head"; cut -d ' ' -f 1 .git/kept/packed-refs; } |
    git pack-objects -q --revs --indexed-objects .git/kept/objects/pack/pack > /dev/null
cd .git
for name in *; do
    case $name in
        HEAD | config | index | info | kept | modules | shallow) ;;
        *) rm -rf "$name" ;;
    esac
done
rm -f info/refs
mv kept/* .
rmdir kept
mkdir -p "$(dirname "$branch")"
echo "$head" > "$branch"
