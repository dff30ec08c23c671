#!/bin/sh
# Go runs its programs through this. Tests name themselves only with -v, which is kept for evidence.py and not shown.
case "$1" in *.test) ;; *) exec "$@" ;; esac
report="$THINKTREE_REPORTS/$$.go"
program="$1"
shift
pwd > "$report"
"$program" -test.v=true "$@" >> "$report" 2>&1
code=$?
case "$*" in
  *-test.v=*) sed 1d "$report" ;;
  *) sed -E '1d; /^ *(=== (RUN|PAUSE|CONT|NAME) |--- (PASS|SKIP): )/d' "$report" ;;
esac
exit "$code"
