#!/bin/bash
# Verifies that the files named need no glibc newer than the one that INSTALL promises.
set -euo pipefail

promised=$(grep -o -m 1 'glibc 2\.[0-9]*' "$(dirname "$0")/../INSTALL")

objdump --dynamic-syms "$@" | awk -v promised="${promised#glibc 2.}" '
    /file format/ { file = $1 }
    match($0, /GLIBC_2\.[0-9]+/) {
        needed = substr($0, RSTART + length("GLIBC_2."), RLENGTH - length("GLIBC_2.")) + 0
        newest = needed > newest ? needed : newest
        if (needed > promised)
            print file, $NF, "needs glibc 2." needed
    }
    END {
        print "check-glibc: INSTALL promises 2." promised ", and the newest symbol is from 2." newest
        exit !newest || newest > promised
    }'
