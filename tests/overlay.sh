#!/bin/bash
# Runs a command with TMPDIR on a new overlayfs, as in a container. The mount is in a namespace of its own, and
# so ends with the command.
set -euo pipefail

skip() {
    echo "skipped: overlayfs cannot be mounted here"
    exit 0
}

if [[ $1 != --inside ]]; then
    unshare=(unshare --mount)
    ((EUID == 0)) || unshare+=(--map-current-user --keep-caps)
    "${unshare[@]}" true || skip

    layers=$(mktemp -d -t overlay.XXXXXX)
    # The kernel leaves a directory there that has no permissions.
    trap 'chmod -R u+rwx "$layers"; rm -rf "$layers"' EXIT
    chmod 755 "$layers"
    "${unshare[@]}" "$0" --inside "$layers" "$@"
    exit
fi

layers=$2
shift 2
options=lowerdir=$layers/lower,upperdir=$layers/upper,workdir=$layers/work
as_before=()
if ((EUID != 0)); then
    options+=,userxattr
    as_before=(setpriv --inh-caps=-all --ambient-caps=-all)
fi

# One overlay cannot be the upper layer of another.
[[ $(stat --file-system --format=%T "$layers") != overlayfs ]] || mount -t tmpfs tmpfs "$layers" || skip
mkdir "$layers"/{lower,upper,work,tmp}
chmod 1777 "$layers/upper"
mount -t overlay -o "$options" overlay "$layers/tmp" || skip
TMPDIR=$layers/tmp exec "${as_before[@]}" "$@"
