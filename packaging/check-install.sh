#!/bin/bash
# Installs pinpool as a stranger would: outside the checkout, not as root, from the tarball given as the
# argument and from a clone. Each time it builds and runs the README's example, then uninstalls.
set -euo pipefail

die() {
    echo "check-install: $*" >&2
    exit 1
}

# Runs in the unpacked sources, like the functions below it. $prefix is where the files went.
check_symbols() {
    local declared

    declared=$(cc -E -P include/pinpool.h | grep -v '^typedef' | grep -o 'pp_[a-z_]*(' | tr -d '(' | sort)
    diff <(echo "$declared") <(nm --dynamic --defined-only "$prefix/lib/libpinpool.so" |
        awk '$2 != "A" { sub(/@.*/, "", $3); print $3 }' | sort) ||
        die "libpinpool.so does not export exactly the header's functions"
    diff <(echo "$declared") <(nm --extern-only --defined-only "$prefix/lib/libpinpool.a" |
        awk 'NF == 3 { print $3 }' | sort) ||
        die "libpinpool.a does not export exactly the header's functions"

    for page in man1/pinpool.1 man5/pinpool.conf.5 $(awk '{ print "man3/" $1 ".3" }' <<<"$declared"); do
        [[ -s $prefix/share/man/$page ]] || die "there is no manual page $page"
    done
}

check_header() {
    local source='#include <pinpool.h>
int main(void) { return pp_version()[0] != PP_VERSION[0]; }'
    local strict=(-pedantic-errors -Wall -Wextra -Werror)

    cc -std=c99 "${strict[@]}" -x c - "${shared[@]}" -o ../as-c99 <<<"$source"
    c++ -std=c++11 "${strict[@]}" -x c++ - "${shared[@]}" -o ../as-c++ <<<"$source"
    LD_LIBRARY_PATH=$prefix/lib ../as-c99
    LD_LIBRARY_PATH=$prefix/lib ../as-c++
}

# The README's one whole program becomes ../hello.c. Each other block of C is compiled as a function's body.
check_readme() {
    local block

    awk '/^```/ { inside = $0 == "```c"; blocks += inside; next } inside { print >("../readme-" blocks ".c") }' README.md
    for block in ../readme-*.c; do
        if grep -q '^main(' "$block"; then
            diff "$block" examples/hello.c || die "the README's program is not examples/hello.c"
            mv "$block" ../hello.c
            continue
        fi
        cc -Wall -Werror -c -x c - "${shared[@]}" -o ../fragment.o <<EOF
#include <errno.h>
#include <pinpool.h>
int transfer(pp_file *accounts, pp_file *journal);
int fragment(pp_backend *backend, pp_file *accounts, pp_file *journal, int status) {
#include "$block"
return status; }
EOF
    done
    [[ -s ../hello.c ]] || die "the README has no program"
}

check_example() {
    cc -Wall -Werror ../hello.c "${shared[@]}" -o ../hello-shared
    cc -Wall -Werror -static ../hello.c "${static[@]}" -o ../hello-static
    [[ $(readelf --dynamic ../hello-shared) == *'[libpinpool.so.'[0-9]']'* ]] || die "there is no soname"

    (cd "$(mktemp -d)" && LD_LIBRARY_PATH=$prefix/lib "$OLDPWD/../hello-shared")
    (cd "$(mktemp -d)" && "$OLDPWD/../hello-static")
}

# Arguments: the sources, DESTDIR and PREFIX.
check_sources() {
    local prefix=$2$3 shared static

    cd "$1"
    make --silent --jobs="$(nproc)" install DESTDIR="$2" PREFIX="$3" >/dev/null

    export PKG_CONFIG_PATH=$prefix/lib/pkgconfig PKG_CONFIG_SYSROOT_DIR=$2
    # shellcheck disable=SC2162 # pkg-config escapes blanks with backslashes, which read is to undo.
    read -a shared < <(pkg-config --cflags --libs pinpool)
    # shellcheck disable=SC2162
    read -a static < <(pkg-config --cflags --libs --static pinpool)
    [[ $("$prefix/bin/pinpool" --version) == *"$(pkg-config --modversion pinpool)"* ]] ||
        die "the command and pinpool.pc differ in version"
    unset PKG_CONFIG_PATH PKG_CONFIG_SYSROOT_DIR

    check_symbols
    check_header
    check_readme
    check_example
    sqlite3 -bail :memory: ".load '$prefix/lib/pinpool_sqlite'"

    make --silent uninstall DESTDIR="$2" PREFIX="$3" >/dev/null
    [[ -z $(find "$prefix" ! -type d) ]] || die "uninstall left $(find "$prefix" ! -type d)"
}

if [[ $1 == --unprivileged ]]; then
    check_sources "$HOME"/tarball/pinpool-* "" "$HOME/my prefix"
    echo "check-install: the tarball installs under PREFIX"
    check_sources "$HOME/clone/pinpool" "$HOME/stage" /opt/pinpool
    echo "check-install: a clone installs under DESTDIR"
    exit
fi

work=$(mktemp -d -t pinpool-install.XXXXXX)
trap 'rm -rf "$work"' EXIT
mkdir "$work/tarball"
tar --extract --file "$1" --directory "$work/tarball"
git clone --quiet --no-hardlinks . "$work/clone/pinpool"
cp "$0" "$work/check-install.sh"

as_user=()
if ((EUID == 0)); then
    chown -R nobody:nogroup "$work"
    as_user=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
fi
cd "$work"
"${as_user[@]}" env -i PATH=/usr/local/bin:/usr/bin:/bin HOME="$work" TMPDIR="$work" \
    bash check-install.sh --unprivileged
