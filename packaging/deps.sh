#!/bin/bash
# Installs the Debian or Ubuntu packages that building and testing need, and any named as arguments.
# If none is missing it does nothing, and needs no privilege. With --list it only prints its own.
set -euo pipefail

wanted=(gcc make binutils libc6-dev libatomic-ops-dev liburing-dev libxxhash-dev libjansson-dev
    libncurses-dev libsqlite3-dev sqlite3 libcurl4-openssl-dev check python3-dev python3-numpy)
if [[ ${1-} == --list ]]; then
    printf '%s\n' "${wanted[@]}"
    exit
fi
wanted+=("$@")
# Two packages provide this command, and on some releases installing one removes the other.
command -v pkg-config >/dev/null || wanted+=(pkg-config)

if ! command -v dpkg-query >/dev/null; then
    echo "make deps works on Debian and Ubuntu. Elsewhere, install the equivalents of: ${wanted[*]}" >&2
    exit 1
fi

missing=()
for package in "${wanted[@]}"; do
    [[ $(dpkg-query --show --showformat='${db:Status-Abbrev}' "$package" 2>/dev/null) == *[ih]i\ * ]] ||
        missing+=("$package")
done
((${#missing[@]} > 0)) || exit 0

apt_get=(env DEBIAN_FRONTEND=noninteractive apt-get --quiet --option DPkg::Lock::Timeout=300)
if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
        echo "Packages are missing and there is no sudo. As root, run: apt-get install ${missing[*]}" >&2
        exit 1
    fi
    apt_get=(sudo "${apt_get[@]}")
fi

echo "Installing ${missing[*]}"
# One unreachable third-party source makes this fail, though ours may be fine. The install will tell.
"${apt_get[@]}" update || true
"${apt_get[@]}" install --yes --no-install-recommends "${missing[@]}"
