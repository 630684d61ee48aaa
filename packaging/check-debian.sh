#!/bin/bash
# Builds the Debian packages from the tarball given as the argument, with no tests and no optimizer.
# Then it lints them, installs them on this machine, uses each, and removes them.
set -euo pipefail
unset MAKEFLAGS MAKELEVEL MFLAGS CC CFLAGS LD_LIBRARY_PATH PKG_CONFIG_PATH
export PATH=/usr/sbin:/usr/bin:/sbin:/bin

die() {
    echo "check-debian: $*" >&2
    exit 1
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

build() {
    tar --extract --file "$1"
    cd pinpool-*/
    [[ $PWD == */pinpool-$(dpkg-parsechangelog --show-field Version) ]] ||
        die "debian/changelog and PP_VERSION differ"
    DEB_BUILD_OPTIONS='nocheck noopt noautodbgsym' dpkg-buildpackage --no-sign --compression-level=1 >../build.log 2>&1 ||
        die "the build failed: $(tail -n 40 ../build.log)"
    cp examples/hello.c ..
    cd ..
}

# The one tag that is let pass is about the licence, which has not been chosen.
lint() {
    lintian --allow-root --fail-on error,warning --suppress-tags copyright-without-copyright-notice ./*.changes
}

run_example() {
    # shellcheck disable=SC2046 # the flags are separate words
    cc -Wall -Werror hello.c $(pkg-config --cflags --libs pinpool) -o hello
    ./hello >/dev/null
}

# The value of one of the unit's keys, as words.
unit_value() {
    read -r -a words < <(sed -n "s/^$1=//p" /lib/systemd/system/pinpool@.service)
}

# Runs the unit's commands as systemd would, since a build machine has no systemd to ask.
run_unit() {
    local words launcher complaints

    complaints=$(systemd-analyze verify --man=no pinpool@nobody.service 2>&1 | { grep -v "Special user nobody" || true; }) ||
        die "systemd-analyze verify failed: $complaints"
    [[ -z $complaints ]] || die "$complaints"

    unit_value ExecStart
    "${words[@]}" 2>unit.log &
    launcher=$!
    until pinpool status &>/dev/null; do
        kill -0 "$launcher" || die "the unit did not start: $(<unit.log)"
        sleep 0.01
    done

    unit_value ExecReload
    sed 's/^#lock_timeout = 0/lock_timeout = 3s/' "$sample" >"$PINPOOL_DIR/pinpool.conf"
    [[ $("${words[@]}") == 'lock_timeout = 3s' ]] || die "the unit does not reload"
    kill "$launcher"
    wait "$launcher"
}

run_sqlite() {
    [[ $(sqlite3 -bail :memory: '.load pinpool_sqlite' ".open file:$PINPOOL_DIR/app.db?vfs=pinpool&start=1" \
        'create table t(x); insert into t values (42); select x from t') == 42 ]] || die "SQLite does not work"
    pinpool stop
}

run_python() {
    python3 -I - <<EOF
import pinpool
with pinpool.connect("$PINPOOL_DIR") as pool:
    file = pool.open("greeting", create=True, logged=True)
    file.pwrite(b"hello", 0)
    assert file.pread(8, 0) == b"hello"
EOF
    pinpool stop
}

# expect_completion CHOICES WORD...
expect_completion() {
    COMP_WORDS=(pinpool "${@:2}") COMP_CWORD=$(($# - 1))
    _pinpool pinpool "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    [[ ${COMPREPLY[*]} == "$1" ]] || die "\"${*:2}\" completes to \"${COMPREPLY[*]}\", not \"$1\""
}

run_completion() {
    # shellcheck disable=SC2317 # bash's own works only at a prompt
    compopt() { :; }
    # shellcheck source=packaging/completion.sh
    . /usr/share/bash-completion/completions/pinpool
    expect_completion 'restart' resta
    expect_completion '--sources' settings --so
    expect_completion 'lock_timeout=' reload -c lock
    expect_completion 'immediate' stop --mode = i
    expect_completion '' run -- ls --
}

clean_up() {
    pinpool stop -m immediate &>/dev/null || true
    as_root dpkg --purge "${packages[@]}" &>/dev/null || true
    wait
    rm -rf "$work"
}

tarball=$(realpath "$1")
sample=$PWD/packaging/pinpool.conf
mapfile -t packages < <(sed -n 's/^Package: //p' debian/control)
for package in "${packages[@]}"; do
    ! dpkg-query --status "$package" &>/dev/null || die "$package is installed, and this check would remove it"
done

work=$(mktemp -d -t pinpool-debian.XXXXXX)
export PINPOOL_DIR=$work/pool
trap clean_up EXIT
cd "$work"

build "$tarball"
lint &
linter=$!
as_root dpkg --install ./*.deb >/dev/null
run_example
run_unit
run_sqlite
run_python
run_completion

dpkg-query --listfiles "${packages[@]}" | grep '^/.*pinpool' >installed
as_root dpkg --purge "${packages[@]}" >/dev/null
while read -r path; do
    [[ ! -e $path ]] || die "removing the packages left $path"
done <installed
wait "$linter" || die "lintian objects"
echo "check-debian: ${packages[*]} build, install, work and go away"
