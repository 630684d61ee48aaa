#!/bin/bash
# compare.sh PINPOOL ROWS - `pinpool scan --postgres` must agree with a real server's count(*), and name
# the same damaged blocks as pg_checksums, in one relation and in the whole cluster.
set -euo pipefail
if [ $# != 2 ] || [[ ! $2 =~ ^[1-9][0-9]{3,8}$ ]]; then
    echo "usage: $0 PINPOOL ROWS (1000 to 999999999)" >&2
    exit 2
fi
pinpool=$1
rows=$2
# shellcheck source=tests/contrib/postgres/server.sh
. "$(dirname "$0")/server.sh"

segment_pages=131072
rows_per_page=58

expect() {
    if [ "$2" != "$3" ]; then
        echo "FAILED: $1: got $2, expected $3" >&2
        exit 1
    fi
}

# Usage: scan STATUS FILE OPTION...
scan() {
    local status=0
    "$pinpool" scan "${@:2}" --postgres --json -c shared_buffers=128MB >"$work/report" 2>"$work/errors" ||
        status=$?
    [ "$status" = "$1" ] || cat "$work/errors" >&2
    expect "exit status of scan ${*:2}" "$status" "$1"
}

reported() {
    jq -c "$1" "$work/report"
}

# Usage: each_way CHECK STATUS FILE
each_way() {
    local method backends
    for method in "${methods[@]}"; do
        for backends in 1 4; do
            scan "$2" "$3" -j "$backends" -c "io_method=$method"
            "$1"
            echo "ok: $1, io_method=$method, -j $backends, $(reported '.seconds * 1000 | round') ms"
        done
    done
}

same_count() {
    expect "live and undecided rows, and bad pages" "$(reported '[.live_rows, .undecided_rows, .bad_pages]')" \
        "[$count,0,[]]"
    expect "pages" "$(reported .pages)" "$pages"
    expect "pages without a checksum" "$(reported .pages_without_checksum)" 0
}

same_damage() {
    expect "bad pages" "$(reported .bad_pages)" "$damaged"
}

same_cluster() {
    expect "files, pages and problems" "$(reported '[.files, .pages, .problems]')" "$cluster_totals"
    expect "bad blocks" "$(reported '.bad_blocks[] | "\(.file) \(.block) \(.reason)"' | jq -r . | sort)" \
        "$cluster_damage"
}

# Usage: overwrite FILE OFFSET BYTE...
overwrite() {
    printf '%b' "$(printf '\\0%o' "${@:3}")" | dd of="$1" bs=1 seek="$2" conv=notrunc status=none
}

# Usage: flip_bit BLOCK BYTE [RELATION]
flip_bit() {
    local segment=$(($1 / segment_pages)) offset=$(($1 % segment_pages * 8192 + $2)) file=${3:-$table}
    [ "$segment" = 0 ] || file=$file.$segment
    overwrite "$file" "$offset" $(($(od -A n -t u1 -j "$offset" -N 1 "$file") ^ 4))
}

# Sets cluster_totals and cluster_damage, in the words of same_cluster.
ask_pg_checksums() {
    local said file block computed stored
    said=$(LC_ALL=C pg pg_checksums -D "$data" --check 2>&1 || true)
    cluster_totals="[$(sed -n -E 's/^(Files|Blocks) scanned: *([0-9]+)$/\2,/p' <<<"$said" | tr -d '\n')[]]"
    cluster_damage=$(
        sed -n -E 's|.*in file "(.*)", block ([0-9]+): calculated checksum (\w+) .* (\w+)$|\2 \3 \4 \1|p' <<<"$said" |
            while read -r block computed stored file; do
                printf '%s %s wrong checksum: stored %04X, computed %04X\n' "$file" "$block" "0x$stored" "0x$computed"
            done | sort
    )
}

# Every name with its size and times, in the data directory and the tablespace.
list_cluster() {
    find -L "$data" -printf '%p %s %T@ %C@\n' | sort
}

# pg_checksums counts blocks from the start of each segment.
blocks_named_by_pg_checksums() {
    { LC_ALL=C pg pg_checksums -D "$data" --check --filenode="${table##*/}" 2>&1 || true; } |
        sed -n -E 's|.*failed in file ".*/[0-9]+\.?([0-9]*)", block ([0-9]+):.*|0\1 \2|p' |
        while read -r segment block; do echo $((10#$segment * segment_pages + block)); done | jq -s -c sort
}

server_create
server_start
"${owner[@]}" mkdir "$work/space"
sql -c "CREATE TABLESPACE space LOCATION '$work/space'"
sql -c "CREATE TABLE big (id int, filler text)"
first_page=0
if ((rows / rows_per_page <= segment_pages)); then
    first_page=$((segment_pages - rows / rows_per_page / 2))
    pad_table big $((first_page + 1))
fi
sql <<SQL
INSERT INTO big SELECT id, repeat('x', 100) FROM generate_series(1, $rows) id;
DELETE FROM big WHERE id % 1000 = 500;
VACUUM FREEZE big;

CREATE TABLE far TABLESPACE space AS SELECT generate_series(1, 50000) id;
VACUUM FREEZE far;
CREATE UNLOGGED TABLE unlogged (id int PRIMARY KEY);

CREATE TABLE busy AS SELECT id, repeat('x', 100) filler FROM generate_series(1, 20000) id;
CREATE INDEX busy_index ON busy (id);
UPDATE busy SET filler = 'updated' WHERE id % 7 = 0;
BEGIN; DELETE FROM busy WHERE id % 5 = 0; ABORT;
DELETE FROM busy WHERE id % 3 = 0;
SQL
table=$(relation_path big)
busy=$(relation_path busy)
index=$(relation_path busy_index)
far=$(relation_path far)
unlogged_index=$(relation_path unlogged_pkey)
roles=$(relation_path pg_authid)
count=$(sql -c "SELECT count(*) FROM big")
pages=$(sql -c "SELECT pg_relation_size('big') / 8192")
sql -c CHECKPOINT
echo "$(pg postgres --version): $count rows in $pages pages"

scan 0 "$busy"
busy_count=$(sql -c "SELECT count(*) FROM busy")
expect "count(*) lies in the range given before hint bits are set" \
    "$(reported ".undecided_rows > 0 and .live_rows <= $busy_count and $busy_count <= .live_rows + .undecided_rows")" true
scan 0 "$far"
expect "a running server's rows" "$(reported '[.live_rows, .undecided_rows, .exact]')" "[50000,0,false]"
sql -c "VACUUM busy"
server_stop
scan 0 "$far"
expect "a stopped server's rows" "$(reported '[.live_rows, .undecided_rows, .exact]')" "[50000,0,true]"
scan 0 "$busy"
expect "rows after VACUUM" "$(reported '[.live_rows, .undecided_rows]')" "[$busy_count,0]"
scan 0 "$index"
expect "an index holds no rows" "$(reported '[.live_rows, .index_pages == .pages]')" "[0,true]"
echo "ok: a table before and after VACUUM, and its index"

# A build without liburing, or a container, may refuse io_uring.
methods=(sync worker)
if "$pinpool" scan "$busy" -c io_method=io_uring >/dev/null 2>"$work/errors"; then
    methods+=(io_uring)
elif grep -q io_uring "$work/errors"; then
    echo "skipped: $(cat "$work/errors")"
else
    cat "$work/errors" >&2
    exit 1
fi

each_way same_count 0 "$table"
ask_pg_checksums
scan 0 "$data"
same_cluster
echo "ok: a sound cluster"

flip_bit "$first_page" 8191              # a row
flip_bit $((first_page + 1)) 8           # the checksum
flip_bit $((segment_pages - 1)) 24       # a line pointer
for ((block = segment_pages; block < pages - 1; block += segment_pages)); do
    flip_bit "$block" 0                  # the log position
done
flip_bit $((pages - 1)) 4000
overwrite "$table" $(((first_page + 2) * 8192 + 8)) 0 0 # a checksum of 0
damaged=$(blocks_named_by_pg_checksums)
expect "pg_checksums finds the damage" "$(jq 'length >= 5' <<<"$damaged")" true
echo "pg_checksums names $damaged"
each_way same_damage 1 "$table"

for file in "$roles" "$index" "$far" "${far}_fsm" "${far}_vm" "${unlogged_index}_init"; do
    flip_bit 0 5000 "$file"
done
overwrite "$far" $((100 * 8192 + 8)) 0 0
ask_pg_checksums
expect "blocks that pg_checksums names" "$(wc -l <<<"$cluster_damage")" $(($(jq length <<<"$damaged") + 7))
before=$(list_cluster)
each_way same_cluster 1 "$data"
"$pinpool" scan --postgres --json "$data" >"$work/report" || true
same_cluster
expect "the cluster after the scans" "$(list_cluster)" "$before"
echo "ok: the same $(wc -l <<<"$cluster_damage") bad blocks with no settings, and nothing was written"
