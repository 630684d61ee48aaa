#!/usr/bin/env bash
# Checks each model with Spin, and then again with each of its WITHOUT_* steps removed, when it must fail.
set -euo pipefail

models=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp "$models"/*.pml "$work"
cd "$work"
passed=0
failed=0

# Prints the number of errors that an exhaustive search finds.
errors_in() {
    spin -a "$@" >spin.log 2>&1 || { cat spin.log >&2; return 1; }
    cc -w -DSAFETY -o pan pan.c
    ./pan -n -w22 >pan.log || true
    if grep -q 'max search depth too small\|out of memory' pan.log; then
        cat pan.log >&2
        return 1
    fi
    sed -n 's/.*errors: \([0-9]*\).*/\1/p' pan.log
}

expect() {
    local wanted=$1 found
    shift
    found=$(errors_in "$@") || found=unknown
    if [ "$found" = "$wanted" ]; then
        passed=$((passed + 1))
    else
        failed=$((failed + 1))
        echo "FAILED: $*: $found errors, not $wanted"
    fi
}

for model in *.pml; do
    grep -q '^init' "$model" || continue
    expect 0 "$model"
    while read -r step; do
        expect 1 "-D$step" "$model"
    done < <(grep -o 'WITHOUT_[A-Z_]*' "$model" | sort -u)
done
echo "models: $passed passed, $failed failed"
[ "$failed" -eq 0 ]
