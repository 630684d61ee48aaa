#!/bin/bash
# install.sh PYTHON WHEEL: installs pinpool under a prefix, and beside it the package in two new virtual environments,
# all outside the checkout: from the wheel, and from the git URL of the checkout's last commit. Each then runs the
# documents' examples, and has eight processes make transfers while some are killed. It needs no network.
set -euo pipefail

python=$1 wheel=$(realpath "$2") checkout=$PWD
work=$(mktemp -d -t pinpool-python.XXXXXX)
trap 'rm -rf "$work"' EXIT

"${MAKE:-make}" --silent install PREFIX="$work/prefix" >/dev/null
cp -r tests/python "$work/tests"
cd "$work"
unset PYTHONPATH PINPOOL_BUILD
export PINPOOL_SOURCE=$checkout PINPOOL_PROGRAM=$work/prefix/bin/pinpool

# Arguments: the environment's name, and what pip installs. Debian's wheels stand in for an index's build tools.
install_and_test() {
    "$python" -m venv --without-pip "$1"
    "$python" -m pip --python "$1/bin/python" install --quiet --no-index --no-cache-dir \
        --find-links /usr/share/python-wheels "$2"
    ls "$1"/lib/python*/site-packages/pinpool/{py.typed,_native.pyi,_native.abi3.so} >/dev/null
    KILLS=50 "$1/bin/python" tests/run.py test_documents test_processes
}

# A wheel finds the library as any program does. A build from source remembers where pkg-config said it is.
LD_LIBRARY_PATH=$work/prefix/lib install_and_test from-wheel "$wheel"
PKG_CONFIG_PATH=$work/prefix/lib/pkgconfig install_and_test from-git "git+file://$checkout#subdirectory=python"
