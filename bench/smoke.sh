#!/bin/sh
# smoke.sh DRIVER [OPTION]... - runs every row once at a tiny size, and checks what the driver makes of it.
# The contestants check the pages that they get, and their balances. Nothing here depends on a timing.
set -eu

dir=$(mktemp -d /var/tmp/pinpool-smoke.XXXXXX)
trap 'rm -rf "$dir"' EXIT
trap 'exit 1' INT TERM
chmod 755 "$dir"

fail() {
    echo "bench-smoke: $1" >&2
    exit 1
}

# refused MESSAGE COMMAND...
refused() {
    message=$1
    shift
    if "$@" 2>"$dir/refusal"; then fail "not refused: $*"; fi
    grep -q "$message" "$dir/refusal" || fail "no \"$message\" from: $*"
}

"$@" --data="$dir" --output="$dir" --shrink=64 --rounds=1 --trial-ms=10 >"$dir/report"
cat "$dir/report"
grep -q '^| .miss. .*| pread .*\*\*[0-9.]*x\*\*' "$dir/report" || fail "the report has no ratio to pread"
grep -q '"against": "pread"' "$dir/results.json" || fail "the JSON has no ratio to pread"
grep -q '</tspan> pread' "$dir/results.svg" || fail "the chart has no ratio to pread"
grep -q '^| .durable. .*| the disk.*\*\*[0-9.]*x\*\*' "$dir/report" || fail "the report has no ratio to the disk"

mkdir "$dir/docs"
cp docs/performance.md "$dir/docs"
sed '/^|/d' README.md >"$dir/README.md"
refused "no row or group" "$@" --data="$dir" --rows=hit,nonsense
refused "not for the docs" "$@" --output="$dir" --publish="$dir/docs"
cmp docs/performance.md "$dir/docs/performance.md"

# Passed off as full-sized, the whole run and then a rerun of one row must both end up on the page.
publish() {
    sed -i 's/"shrink": 64/"shrink": 1/' "$dir/results.json"
    "$@" --output="$dir" --publish="$dir/docs"
}
publish "$@"
"$@" --data="$dir" --output="$dir" --shrink=64 --rounds=1 --trial-ms=10 --rows=overhead --commit=rerun >/dev/null
publish "$@"
grep -q 'pinpool at .rerun.' "$dir/docs/performance.md" || fail "the rerun is not on the page"
grep -q '^| .miss. .*| pread ' "$dir/docs/performance.md" || fail "the rerun displaced the other rows"
for line in '.append. .*| system calls' 'system calls *| [0-9]' '.nowait. *| [0-9]' '.replay. .*| the disk' \
    '.vfs-write. .*| default VFS'; do
    grep -q "^| $line" "$dir/docs/performance.md" || fail "the page has no line like: $line"
done
grep -q '^| durable transfers, 1 process *| [0-9]' "$dir/README.md" || fail "the README has no figure for transfers"
