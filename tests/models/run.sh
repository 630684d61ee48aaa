#!/usr/bin/env bash
# Checks each model with Spin, and then again with each of its WITHOUT_* steps removed, when it must fail.
# The arguments, if any, pick the models: pin_evict, weak/view.
set -euo pipefail

cd "$(dirname "$0")"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# Most searches take far less time than gcc needs to compile them.
compiler=${MODELS_CC:-tcc}
export work compiler

# Searches all the states of a model, under a switch or none, and prints one line that begins with the verdict.
check() {
    local model=$PWD/$1 switch=${2-} wanted=0 found

    [[ -z $switch ]] || wanted=1
    cd "$(mktemp -d -p "$work")"
    spin -a ${switch:+"-D$switch"} "$model" >log 2>&1 && "$compiler" -w -DSAFETY -o pan pan.c >log 2>&1 &&
        ./pan -n -w22 >log 2>&1
    found=$(sed -n 's/.*errors: \([0-9]*\).*/\1/p' log)
    # A model that outgrows its own arrays has not shown the error that its switch is for.
    if [[ $found == "$wanted" ]] && ! grep -q 'depth too small\|out of memory\|invalid array index' log; then
        echo "passed: $*"
    else
        echo "FAILED: $*: wanted $wanted errors: $(grep -m 3 -i 'error\|^pan:' log | tr '\n' ' ')"
    fi
    rm -rf "$PWD"
}
export -f check

models=("${@/%/.pml}")
(($# > 0)) || mapfile -t models < <(grep -l '^init' -- *.pml */*.pml)

# shellcheck disable=SC2016 # $@ is for the inner shell.
for model in "${models[@]}"; do
    echo "$model"
    grep -o 'WITHOUT_[A-Z_]*' "$model" | sort -u | sed "s|^|$model |"
done | xargs -L 1 -P "$(nproc)" bash -c 'check "$@"' bash |
    awk '/^passed/ { passed++; next } { failed++; print }
         END { printf "models: %d passed, %d failed\n", passed, failed; exit failed > 0 || passed == 0 }'
