#!/bin/bash
# Unpacks the arm64 builds of the packages named, and of all that they need, into a directory.
# apt keeps its lists there too, so this takes no privilege and the machine's own packages stay as they are.
set -euo pipefail

mkdir -p "$1"
root=$(realpath "$1")
shift
apt=$root/apt
mkdir -p "$apt"/{lists,archives}/partial
: >"$apt/status"

apt_get=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Acquire::Languages=none
    -o APT::Sandbox::User="$(id -un)" -o Dir::State::Lists="$apt/lists" -o Dir::State::status="$apt/status"
    -o Dir::Cache="$apt" -o Debug::NoLocking=true)

# One unreachable third-party source makes this fail, though ours may be fine. The download will tell.
"${apt_get[@]}" update || true
"${apt_get[@]}" install --download-only --no-install-recommends "$@"
for package in "$apt"/archives/*.deb; do
    dpkg-deb --extract "$package" "$root"
done
rm -rf "$apt"
# The Makefile would take these for lists of dependencies.
find "$root" -name '*.d' -prune -exec rm -r {} +

# An absolute link would lead out to this machine's libraries.
find "$root" -type l -lname '/*' -print0 | while IFS= read -r -d '' link; do
    ln --symbolic --relative --force --no-dereference "$root$(readlink "$link")" "$link"
done
