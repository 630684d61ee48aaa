#!/bin/bash
# make-controls.sh - has the server in PG_BINDIR write its version's files in tests/data/pg_control.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/contrib/postgres/server.sh
. "$here/server.sh"

# The rest of the file is padding.
save() {
    head -c 512 "$data/global/pg_control" >"$here/../../data/pg_control/$(<"$data/PG_VERSION").$1"
}

server_create
server_start
save running
server_stop
save stopped
pg pg_checksums -D "$data" --disable --no-sync >/dev/null
save no_checksums
