# shellcheck shell=bash
# server.sh - sourced: a throwaway PostgreSQL cluster in $work/data, reachable only by a socket in $work.
# PG_BINDIR names the server's programs; the default is the newest under /usr/lib/postgresql.

PG_BINDIR=${PG_BINDIR:-$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)}
if [ ! -x "$PG_BINDIR/initdb" ]; then
    echo "no initdb in $PG_BINDIR: install postgresql, or set PG_BINDIR" >&2
    exit 1
fi

# The caller's settings for some other server must not reach this one's clients.
unset "${!PGH@}" "${!PGP@}" "${!PGS@}" PGDATA PGDATABASE PGOPTIONS PGUSER

work=$(mktemp -d "${TMPDIR:-/tmp}/pinpool-postgres-XXXXXX")
data=$work/data

# The server refuses to run as root.
owner=()
if [ "$(id -u)" = 0 ]; then
    chown nobody "$work"
    owner=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
fi

pg() {
    (cd "$work" && "${owner[@]}" "$PG_BINDIR/$1" "${@:2}")
}

sql() {
    pg psql -X -q -A -t -v ON_ERROR_STOP=1 -h "$work" -p 5432 -U pinpool -d postgres "$@"
}

server_create() {
    pg initdb -D "$data" -U pinpool --auth=trust --locale=C --data-checksums --no-sync >/dev/null
    cat >>"$data/postgresql.conf" <<CONF
listen_addresses = ''
unix_socket_directories = '$work'
port = 5432
autovacuum = off
fsync = off
wal_level = minimal
max_wal_senders = 0
max_prepared_transactions = 1
CONF
}

server_start() {
    pg pg_ctl -D "$data" -l "$work/log" -w -s start || { cat "$work/log" >&2; return 1; }
}

server_stop() {
    pg pg_ctl -D "$data" -m "${1:-fast}" -t 600 -w -s stop
}

server_remove() {
    if [ -e "$data/postmaster.pid" ]; then
        server_stop immediate || true
    fi
    rm -rf "$work"
}
trap server_remove EXIT
trap 'exit 1' HUP INT TERM

relation_path() {
    echo "$data/$(sql -c "SELECT pg_relation_filepath('$1')")"
}

# Starts an empty table with so many unused pages, as a hole, so that a few rows reach a second segment.
pad_table() {
    local path
    path=$(relation_path "$1")
    server_stop
    truncate -s $(($2 * 8192)) "$path"
    server_start
}
