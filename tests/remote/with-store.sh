#!/bin/bash
# with-store.sh COMMAND...: runs it beside an object store of its own, on the loopback address, with an empty bucket
# "pinpool" and the AWS_* variables set for it. The store is the MinIO that MINIO names, or else conda-forge's, which
# micromamba puts in STORE_TOOLS. If WEED names SeaweedFS's program, it is that instead.
set -euo pipefail

work=$(mktemp -d)
server=
finish() {
    if [[ $server ]]; then
        kill -KILL "$server"
        wait "$server" 2>/dev/null || true
    fi
    rm -rf "$work"
}
trap finish EXIT

free_port() {
    python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

find_minio() {
    local tools=${STORE_TOOLS:?names a folder for MinIO, unless MINIO names the program}

    MINIO=$tools/bin/minio
    [[ ! -x $MINIO ]] || return 0
    command -v micromamba >/dev/null || {
        echo "These tests need MinIO: set MINIO to its program, or install micromamba." >&2
        exit 1
    }
    micromamba create --yes --quiet --prefix "$tools" --channel conda-forge minio-server
}

start_minio() {
    [[ ${MINIO-} ]] || find_minio
    MINIO_ROOT_USER=$AWS_ACCESS_KEY_ID MINIO_ROOT_PASSWORD=$AWS_SECRET_ACCESS_KEY MINIO_UPDATE=off MINIO_BROWSER=off \
        MINIO_CALLHOME_ENABLE=off HOME=$work \
        "$MINIO" server --quiet --address "127.0.0.1:$port" "$work/data" >"$work/log" 2>&1 &
}

start_seaweedfs() {
    local part ports=()

    for part in master volume filer; do
        ports+=("-$part.port=$(free_port)" "-$part.port.grpc=$(free_port)")
    done
    mkdir "$work/data"
    (cd "$work" && exec "$WEED" server -dir=data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false "${ports[@]}" \
        -master.volumeSizeLimitMB=256 -volume.max=100 -s3 -s3.port="$port" -s3.port.grpc="$(free_port)" \
        -s3.port.iceberg=0 -filer.localSocket="$work/filer.sock" -s3.localSocket="$work/s3.sock" >log 2>&1) &
}

put() {
    curl --silent --fail --output /dev/null --request PUT --aws-sigv4 "aws:amz:$AWS_REGION:s3" \
        --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" --header 'x-amz-content-sha256: UNSIGNED-PAYLOAD' \
        "$AWS_ENDPOINT_URL/$1" "${@:2}"
}

port=$(free_port)
unset "${!AWS_@}"
export AWS_ACCESS_KEY_ID=pinpool-test-key AWS_SECRET_ACCESS_KEY=pinpool-test-secret AWS_REGION=us-east-1
export AWS_ENDPOINT_URL=http://127.0.0.1:$port no_proxy=127.0.0.1
if [[ ${WEED-} ]]; then start_seaweedfs; else start_minio; fi
server=$!

until put pinpool; do
    if ! kill -0 "$server" 2>/dev/null || ((SECONDS > 600)); then
        echo "The store did not start:" >&2
        cat "$work/log" >&2
        exit 1
    fi
    sleep 0.1
done
# A new SeaweedFS takes one object, and keeps the next waiting for 20 seconds while it makes its volumes.
put pinpool/first --data x
put pinpool/second --data x
"$@"
