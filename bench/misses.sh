#!/bin/sh
# misses.sh PINPOOL [TRACE]... - a table of the misses that `pinpool replay` counts, beside those of a plain
# clock: for generated workloads in 1,000 pages, or else for the traces at 1% and 10% of their blocks.
# REFERENCES is the length of a generated workload. No figure depends on the machine.
set -eu

pinpool=$1
shift
dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT
trap 'exit 1' INT TERM

# generate NAME. It has its own random numbers, since each awk has others.
generate() {
    awk -v name="$1" -v references="${REFERENCES:-200000}" '
        function below(limit) { seed = seed * 48271 % 2147483647; return int(seed / 2147483647 * limit) }
        function zipf() { return int((below(1e9) / 1e9 * (20001 ^ 0.1 - 1) + 1) ^ 10) * 7919 % 20011 }
        BEGIN {
            for (seed = 1; i < references; i++) {
                if (name == "loop-1.1x") print i % 1100
                if (name == "loop-1.5x") print i % 1500
                if (name == "zipf") print zipf()
                if (name == "uniform") print below(2000)
                if (name == "moving") print below(10) ? int(i / 20000) * 800 + below(800) : 1e5 + below(1e5)
                if (name == "moving-loop") print int(i / 20000) * 800 + i % 800
                if (name == "scans") print int(i / 4000) % 2 ? 1000 + i : below(800)
            }
        }'
}

# clock PAGES TRACE. A use adds 1 to a count, up to 5, and the hand takes 1 away.
clock() {
    awk -v pages="$1" -v hand=0 '
        { gsub(/[^0-9]/, "") }
        $0 == "" { next }
        !($0 in place) {
            for (; count[hand] > 0; hand = (hand + 1) % pages) count[hand]--
            if (misses++ >= pages) delete place[block[hand]]
            place[block[hand] = $0] = hand
            hand = (hand + 1) % pages
        }
        count[place[$0]] < 5 { count[place[$0]]++ }
        END { print misses }' "$2"
}

# measure NAME SIZES TRACE
measure() {
    "$pinpool" replay --sizes "$2" -- "$3" >"$dir/report"
    sed 1,3d "$dir/report" | while read -r pages _ misses ratio; do
        echo "$pages $misses $ratio $(clock "$pages" "$3") $1"
    done >>"$dir/cases"
}

for trace in "$@"; do
    measure "$(basename "$trace" .txt)" 1%,10% "$trace"
done
[ $# -gt 0 ] || for name in loop-1.1x loop-1.5x zipf uniform moving moving-loop scans; do
    generate $name >"$dir/trace"
    measure $name 1000 "$dir/trace"
done

awk 'BEGIN { print "| workload | pages | miss ratio | misses | by a clock | over the clock |\n|---|--:|--:|--:|--:|--:|" }
     { printf "| %s | %d | %s | %d | %d | %.3f |\n", $5, $1, $3, $2, $4, $2 / $4; sum += log($2 / $4) }
     END { printf "| geometric mean | | | | | %.3f |\n", exp(sum / NR) }' "$dir/cases"
