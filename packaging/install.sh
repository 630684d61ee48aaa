#!/bin/bash
# `install.sh install` or `install.sh uninstall`, run by make with its variables in the environment.
# Both go through one list of files, so they cannot disagree.
set -euo pipefail

action=$1

# An action is a pair of functions: ACTION_file MODE SOURCE TARGET, and ACTION_link CONTENT TARGET.
install_file() {
    echo "install $DESTDIR$3"
    install -D -T -m "$1" "$2" "$DESTDIR$3"
}

install_link() {
    ln -sfT "$1" "$DESTDIR$2"
}

uninstall_file() {
    rm -fv "$DESTDIR$3"
}

uninstall_link() {
    rm -f "$DESTDIR$2"
}

# Replaces each @NAME@ in a file. Its blanks are escaped with the second argument, as that format wants.
filled() {
    local text name

    text=$(<"$1")
    for name in PREFIX BINDIR LIBDIR INCLUDEDIR; do
        text=${text//"@$name@"/"${!name// /"$2"}"}
    done
    text=${text//@SETTINGS@/"$(sed -n 's/^#\([a-z_]*\) = .*/\1=/p' packaging/pinpool.conf | paste -s -d ' ')"}
    text=${text//@VERSION@/"$VERSION"}
    printf '%s\n' "${text//@LIBRARY_LIBS@/"$LIBRARY_LIBS"}"
}

# A page in section 3 gets a link for each further function in its NAME section.
manual_page() {
    local section=${1##*.} page=${1##*/} name

    "${action}_file" 644 "$1" "$MANDIR/man$section/$page"
    [[ $section == 3 ]] || return 0
    sed -n '/^\.SH NAME/,/\\-/p' "$1" | { grep -o 'pp_[a-z_]*' || true; } | while read -r name; do
        [[ $name.3 == "$page" ]] || "${action}_link" "$page" "$MANDIR/man3/$name.3"
    done
}

if [[ $PREFIX != /* && -n $PREFIX ]]; then
    echo "PREFIX must be an absolute path, not \"$PREFIX\"" >&2
    exit 1
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
filled packaging/pinpool.pc.in '\ ' >"$scratch/pinpool.pc"
filled packaging/pinpool@.service.in '\x20' >"$scratch/pinpool@.service"
filled packaging/completion.sh ' ' >"$scratch/completion"

"${action}_file" 755 "$BUILD/pinpool" "$BINDIR/pinpool"
"${action}_file" 644 include/pinpool.h "$INCLUDEDIR/pinpool.h"
"${action}_file" 644 "$BUILD/libpinpool.a" "$LIBDIR/libpinpool.a"
"${action}_file" 644 "$BUILD/libpinpool.so" "$LIBDIR/libpinpool.so.$VERSION"
"${action}_link" "libpinpool.so.$VERSION" "$LIBDIR/$SONAME"
"${action}_link" "$SONAME" "$LIBDIR/libpinpool.so"
if [[ -n $SQLITE_EXTENSION || $action == uninstall ]]; then
    "${action}_file" 644 "$SQLITE_EXTENSION" "$LIBDIR/pinpool_sqlite.so"
fi
"${action}_file" 644 "$scratch/pinpool.pc" "$LIBDIR/pkgconfig/pinpool.pc"
"${action}_file" 644 "$scratch/pinpool@.service" "$UNITDIR/pinpool@.service"
"${action}_file" 644 "$scratch/completion" "$BASHDIR/pinpool"
"${action}_file" 644 packaging/pinpool.conf "$DOCDIR/pinpool.conf"
for page in man/*.[1-9]; do
    manual_page "$page"
done

if [[ $action == uninstall && -d $DESTDIR$DOCDIR ]]; then
    rmdir --ignore-fail-on-non-empty "$DESTDIR$DOCDIR"
fi
# Without this the loader does not find a new library in /usr/local/lib.
if [[ -z $DESTDIR && -w /etc/ld.so.cache ]]; then
    /sbin/ldconfig
fi
