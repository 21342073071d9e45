#!/bin/sh
# Makes Verilator 5.006 or newer available: from conda-forge into .tools, or else from Debian's packages.
set -eu
PATH="$PWD/.venv/bin:$PATH"

has_verilator() {
    verilator --version 2>/dev/null | awk '{ found = $2 + 0 >= 5.006 } END { exit !found }'
}

has_verilator && exit 0

for conda in micromamba mamba conda; do
    if command -v "$conda" >/dev/null; then
        echo "Installing Verilator from conda-forge into .tools"
        "$conda" create --yes --quiet --prefix "$PWD/.tools" --override-channels --channel conda-forge verilator &&
            ln -sf ../../.tools/bin/verilator .venv/bin/verilator && hash -r && has_verilator && exit 0
    fi
done

if command -v apt-get >/dev/null; then
    echo "Installing Verilator with apt-get"
    sudo=$([ "$(id -u)" = 0 ] || echo sudo)
    $sudo apt-get update -qq && $sudo apt-get install --yes -qq verilator g++ make && has_verilator && exit 0
fi

echo "Install Verilator 5.006 or newer and put it on PATH: https://verilator.org/guide/latest/install.html" >&2
exit 1
