#!/bin/bash
# Starts a pool in a temporary directory, has several backends scan one file through it, and cleans up.
set -euo pipefail

command=$(realpath "$1")
dir=$(mktemp -d -t pinpool-demo.XXXXXX)
trap '"$command" stop -D "$dir" >/dev/null 2>&1 || true; rm -rf "$dir"' EXIT

# Shows the command line, then runs it.
pinpool() {
    printf '\n$ pinpool %s\n' "$*"
    "$command" "$@"
}

say() {
    printf '\n# %s\n' "$*"
}

head --bytes=64M /dev/urandom >"$dir/table"

say "A pool of 128MB, in a directory that holds one file of 64MB."
pinpool start -D "$dir" -c shared_buffers=128MB

say "Four processes scan the file. Each page is read once, into memory that they share."
pinpool scan -D "$dir" table -j 4

say "Four new processes find it all there."
pinpool scan -D "$dir" table -j 4

pinpool stats -D "$dir"
pinpool stop -D "$dir"
