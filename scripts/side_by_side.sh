#!/usr/bin/env bash
# Run two commands at once, print the second one's output after the first one's, and fail if either does.
set -u
log=$(mktemp)
trap 'rm -f "$log"' EXIT
bash -c "$2" >"$log" 2>&1 &
second=$!
bash -c "$1"
first_status=$?
wait "$second"
second_status=$?
cat "$log"
[ "$first_status" = 0 ] && [ "$second_status" = 0 ]
