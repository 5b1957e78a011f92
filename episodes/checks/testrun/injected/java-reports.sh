#!/bin/sh
# Runs a check's command, and copies the XML reports that Maven or Gradle write meanwhile to the reports folder.
# Usage: java-reports.sh remove|keep COMMAND...   Gradle skips the tests unless their old reports are removed.
reports=/run/runner-reports old=$1
shift

find_reports() {
  find . \( -name .git -o -name node_modules -o -path '*/src/test' \) -prune -o -type f -name 'TEST-*.xml' \
    \( -path '*/surefire-reports/*' -o -path '*/failsafe-reports/*' -o -path '*/test-results/*' \) "$@" 2> /dev/null
}

[ "$old" = keep ] || find_reports -exec rm -f {} +
: > "$reports/java.began"
"$@"
status=$?
: > "$reports/java.ended"
# Where the command doesn't name them, the tests of another runner may have started them.
[ "$old" = keep ] && [ -n "$(find "$reports" -name '*-*.jsonl' -o -name pytest.xml)" ] && exit $status
number=0
find_reports -newer "$reports/java.began" ! -newer "$reports/java.ended" -print | sort | while IFS= read -r file; do
  cat "$file" > "$reports/java-$((number += 1)).xml"
done
exit $status
