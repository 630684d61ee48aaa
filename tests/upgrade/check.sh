#!/bin/bash
# check.sh OLD_BUILD NEW_BUILD COUNTER: today's command takes over from a pool of the first release, under load.
set -euo pipefail
export LC_ALL=C

old=$1 new=$2 counter=$3
version=$("$new/pinpool" --version | cut -d ' ' -f 2)
formats=(plain checksummed segmented)
# The pool is smaller than the files, so that it is both writing and dirty at any moment.
settings=(-c shared_buffers=3MB -c segment_size=256kB -c lock_timeout=7s)
writers=()

work=$(mktemp -d -t pinpool-upgrade.XXXXXX)
trap '"$old/pinpool" stop -m immediate 2>/dev/null || true; wait; rm -rf "$work"' EXIT
cd "$work"

die() {
    echo "check-upgrade: $*" >&2
    exit 1
}

# expect CODE PATTERN COMMAND...: its exit code, and a glob for a part of its output.
expect() {
    local output code=0

    output=$("${@:3}" 2>&1) || code=$?
    [[ $code == "$1" && $output == *$2* ]] || die "${*:3} should give $1 and \"$2\", but gave $code and: $output"
}

count_with() {
    LD_LIBRARY_PATH=$1 "$counter" "${@:2}"
}

start_busy_old_pool() {
    local format

    export PINPOOL_DIR=$work/$1
    "$old/pinpool" start "${settings[@]}"
    writers=()
    for format in "${formats[@]}"; do
        : >"$format.err"
        count_with "$old" add "$format" >"$format.commits" 2>>"$format.err" &
        writers+=($!)
        until [[ -s $format.err ]]; do sleep 0.01; done
        expect 0 busy cat "$format.err"
    done
}

verify_every_commit() {
    local writer format

    for writer in "${writers[@]}"; do
        wait "$writer" || die "a writer failed: $(cat ./*.err)"
    done
    for format in "${formats[@]}"; do
        [[ $(count_with "$new" sum "$format") == "$(<"$format.commits")" ]] ||
            die "$format has $(count_with "$new" sum "$format") of $(<"$format.commits") commits"
    done
    "$new/pinpool" check >/dev/null
}

start_busy_old_pool restarted
diff <("$old/pinpool" status | sed 's/, up .*//') <("$new/pinpool" status | sed 's/, up .*//; /^version/d') ||
    die "the two releases describe one pool differently"
expect 0 '"version": "1.0.0"' "$new/pinpool" status --json
"$new/pinpool" checkpoint

mismatch="pinpool 1.0.0*pinpool $version*pinpool restart"
expect 1 "Protocol error: *$mismatch" count_with "$new" sum plain
expect 1 "$mismatch" "$new/pinpool" stats
expect 1 "$mismatch" "$new/pinpool" reload
expect 1 'a pool is already running' "$new/pinpool" start
expect 1 'the pool was left running' "$new/pinpool" restart -c io_workers=99
expect 0 'backends  3 of' "$new/pinpool" status

"$new/pinpool" restart -c max_files=77
verify_every_commit
expect 0 "\"version\": \"$version\"" "$new/pinpool" status --json
expect 0 'shared_buffers*= 3MB*max_files*= 77*segment_size*= 256kB*lock_timeout*= 7s' "$new/pinpool" settings
expect 1 "Protocol error: *pinpool $version*pinpool 1.0.0*pinpool restart" count_with "$old" sum plain
"$old/pinpool" stop
echo "check-upgrade: restart keeps the settings and all $(($(paste -s -d + <(cat ./*.commits)))) commits"

start_busy_old_pool stopped
"$new/pinpool" stop
expect 3 stopped "$new/pinpool" status
"$new/pinpool" start "${settings[@]}"
verify_every_commit
expect 0 '"clean_start": 1' "$new/pinpool" stats --json
echo "check-upgrade: stop keeps all $(($(paste -s -d + <(cat ./*.commits)))) commits"
