#!/bin/sh
# fio writes checksummed blocks through a pool that is much smaller than the file, and verifies them three
# times: through that pool, through a new one, and straight from the file.
# Usage: check.sh PINPOOL PLUGIN, both absolute.
set -eu

pinpool=$1
plugin=$2
work=$(mktemp -d)
server=

clean_up() {
    if [ -n "$server" ]; then
        kill "$server"
        wait "$server" || true
    fi
    "$pinpool" stop -D "$work" -m immediate >/dev/null 2>&1 || true
    rm -rf "$work"
}
trap clean_up EXIT
trap 'exit 1' INT TERM
cd "$work"

start() {
    "$pinpool" start -D "$work" -c shared_buffers=1MB "$@" >/dev/null
    rm -f nbd.sock nbd.pid
    nbdkit --foreground --exit-with-parent --unix nbd.sock --pidfile nbd.pid "$plugin" dir="$work" file=disk &
    server=$!
    until [ -s nbd.pid ]; do
        kill -0 "$server"
        sleep 0.02
    done
}

stop() {
    kill "$server"
    wait "$server"
    server=
    "$pinpool" check -D "$work" >/dev/null
    "$pinpool" stop -D "$work" >/dev/null
}

# Four connections, each on a quarter of 64MB. Most blocks start and end inside a page.
run_fio() {
    title=$1
    shift
    if ! fio --name=quarter --numjobs=4 --size=16m --offset_increment=16m --rw=randwrite \
        --bsrange=512-40k --randseed=1 --verify=crc32c --verify_fatal=1 --verify_state_save=0 \
        --group_reporting "$@" >fio.log 2>&1; then
        cat fio.log
        echo "FAILED: $title"
        exit 1
    fi
    echo "ok: $title, $(sed -n 's/^ *READ:.* io=\([^ ]*\).*/\1/p' fio.log) verified"
}

through_pool() {
    run_fio "$@" --ioengine=nbd --uri="nbd+unix:///?socket=$work/nbd.sock"
}

for method in sync worker auto; do
    rm -f disk
    truncate --size 64M disk

    start -c io_method=$method
    through_pool "$method: written through the pool" --fsync=512
    stop

    start -c io_method=$method
    through_pool "$method: after a restart" --verify_only
    stop

    run_fio "$method: straight from the file" --verify_only --ioengine=psync --filename=disk
done
