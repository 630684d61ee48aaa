#!/bin/bash
# make-samples.sh - has a real server write the relations in tests/data/postgres.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/contrib/postgres/server.sh
. "$here/server.sh"

# Usage: save SUFFIX RELATION... Stops the server.
save() {
    local suffix=$1 name
    local -A paths
    for name in "${@:2}"; do
        paths[$name]=$(relation_path "$name")
    done
    server_stop
    for name in "${@:2}"; do
        install -m 644 "${paths[$name]}$suffix" "$here/../../data/postgres/$name$suffix"
    done
}

server_create
server_start
sql >/dev/null <<'SQL'
CREATE FUNCTION rows(first int, last int) RETURNS TABLE (id int, filler text) LANGUAGE sql
    AS $$ SELECT id, repeat('x', 100) FROM generate_series(first, last) id $$;

CREATE TABLE frozen AS SELECT * FROM rows(1, 300);
CREATE INDEX frozen_index ON frozen (id);
VACUUM FREEZE frozen;

CREATE TABLE mixed WITH (fillfactor = 90) AS SELECT * FROM rows(1, 300);
UPDATE mixed SET filler = repeat('y', 100) WHERE id IN (100, 101);
VACUUM mixed; -- leaves redirects
BEGIN; SELECT txid_current(); PREPARE TRANSACTION 'keeps dead rows from being pruned';
DELETE FROM mixed WHERE id BETWEEN 11 AND 30;                 -- 20 dead
BEGIN; INSERT INTO mixed SELECT * FROM rows(401, 410); ABORT; -- 10 dead
BEGIN; DELETE FROM mixed WHERE id = 40; ABORT;                -- still live
SELECT count(*) FROM mixed;                                   -- sets the hint bits
SELECT FROM mixed WHERE ctid = '(0,5)' FOR UPDATE;            -- still live
SELECT FROM mixed WHERE ctid = '(0,6)' FOR KEY SHARE;         -- still live
DELETE FROM mixed WHERE ctid IN ('(0,1)', '(0,2)', '(0,3)');  -- 3 undecided
INSERT INTO mixed SELECT * FROM rows(501, 507);               -- 7 undecided
ROLLBACK PREPARED 'keeps dead rows from being pruned';

CREATE TABLE long (id int, filler text);
SQL
save "" frozen frozen_index mixed

# The second segment of a table whose first is all unused pages.
server_start
pad_table long 131072
sql -c "INSERT INTO long SELECT * FROM rows(1, 100)" -c "VACUUM FREEZE long"
save .1 long

pg pg_checksums -D "$data" --disable --no-sync >/dev/null
server_start
sql -c "CREATE TABLE no_checksums AS SELECT * FROM rows(1, 100)" -c "VACUUM FREEZE no_checksums"
save "" no_checksums
