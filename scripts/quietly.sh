#!/usr/bin/env bash
# Run a command, and show its output only if it fails.
#
#     scripts/quietly.sh COMMAND [ARGUMENT...]
output=$("$@" 2>&1) && exit
status=$?
printf '%s\n\nThis failed, with status %s: %s\n' "$output" "$status" "$*" >&2
exit "$status"
