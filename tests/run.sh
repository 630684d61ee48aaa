#!/bin/bash
# Runs the test programs it is given, TEST_JOBS at a time, and adds up their results.
# Each one's output is also kept beside it, as PROGRAM.log. TEST_RUNNER names an emulator to run them in.
set -euo pipefail

# A program that fails outside its tests, say in a sanitizer's exit check, counts as one failed test.
run_one() {
    local program=$1 log=$1.log status=0 start=$SECONDS

    ${TEST_RUNNER:+"$TEST_RUNNER"} "$program" >"$log" 2>&1 </dev/null || status=$?
    if ((status != 0)) && ! grep -Eq '(Failures|Errors): [1-9]' "$log"; then
        echo "$program ended with status $status: Checks: 1, Failures: 0, Errors: 1" >>"$log"
    fi
    printf '%s (%d s)\n%s\n' "${program##*/}" $((SECONDS - start)) \
        "$(sed '/^Running suite/d; s/^/    /' "$log")"
}
export -f run_one

cores=$(nproc)
# shellcheck disable=SC2016 # $1 is for the inner shell.
printf '%s\0' "$@" | xargs -0 -n 1 -P "${TEST_JOBS:-$((cores < 4 ? cores : 4))}" bash -c 'run_one "$1"' bash

# A long run is often read by its end alone, so what failed is said again there.
awk '/:[0-9]+:[FE]:|^SUMMARY: |^(FAIL|ERROR): |ended with status/ { print FILENAME ": " $0 }
     /Checks: [0-9]+, Failures: [0-9]+, Errors: [0-9]+$/ { run += $(NF - 4); failed += $(NF - 2) + $NF }
     END { printf "%d passed, %d failed\n", run - failed, failed; exit failed > 0 || run == 0 }' "${@/%/.log}"
