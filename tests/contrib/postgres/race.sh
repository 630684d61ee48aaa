#!/bin/bash
# race.sh PINPOOL ROWS - times `pinpool scan --postgres DATADIR` beside `pg_checksums --check`, on clusters that
# are in the kernel's cache. They take turns, and each ratio is from one turn. Above 1, pinpool is the faster.
set -euo pipefail
export LC_ALL=C
if [ $# != 2 ] || [[ ! $2 =~ ^[1-9][0-9]{3,8}$ ]]; then
    echo "usage: $0 PINPOOL ROWS (1000 to 999999999)" >&2
    exit 2
fi
pinpool=$1
rows=$2
turns=11
# shellcheck source=tests/contrib/postgres/server.sh
. "$(dirname "$0")/server.sh"

# Prints the microseconds that a command takes.
clock() {
    local start=${EPOCHREALTIME/./}
    "$@" >/dev/null || return
    echo $((${EPOCHREALTIME/./} - start))
}

# pg_checksums is run directly, since `pg` would add its own start to the time.
race() {
    local turn theirs ours alone
    sync -f "$data"
    for ((turn = 0; turn <= turns; turn++)); do
        theirs=$(clock "$PG_BINDIR/pg_checksums" --check -D "$data")
        ours=$(clock "$pinpool" scan --postgres "$data")
        alone=$(clock "$pinpool" scan --postgres -j 1 "$data")
        ((turn == 0)) || echo "[$theirs, $ours, $alone]" # the first fills the cache
    done | jq -s -r --arg name "$1" '
        def median: sort | .[length / 2 | floor];
        def tidy: . * 100 | round / 100;
        def ratio(i): map(.[0] / .[i]) | "\(median | tidy)x (\(min | tidy)-\(max | tidy))";
        "\($name): pg_checksums \(map(.[0] / 1000) | median | tidy) ms; pinpool \(ratio(1)), with -j 1 \(ratio(2))"'
}

server_create
pg postgres --version
race "a new cluster"

server_start
sql -c "CREATE TABLE big AS SELECT id, repeat('x', 100) FROM generate_series(1, $rows) id"
server_stop
race "with a table of $rows rows"

server_start
sql <<SQL
SELECT format('CREATE TABLE t%s AS SELECT * FROM big LIMIT %s', n, 100 * (n % 100))
    FROM generate_series(1, $rows / 5000) n \gexec
DROP TABLE big;
SQL
server_stop
race "with $((rows / 5000)) tables of up to 1.4MB instead"
