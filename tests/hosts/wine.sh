#!/usr/bin/env bash
# Runs the tests that do not need a POSIX system on Windows' Python, under wine.
set -euo pipefail
root=$PWD/.tools/windows
export WINEPREFIX=$root/prefix WINEDEBUG=-all LC_ALL=C.UTF-8

if [[ ! $root/.installed -nt pyproject.toml ]]; then
    rm -rf "$root"
    micromamba create --quiet --yes --prefix "$root/python" --platform win-64 --channel conda-forge python=3.12
    "${UV:-uv}" pip install --quiet --target "$root/python/Lib/site-packages" --python-version 3.12 \
        --python-platform x86_64-pc-windows-msvc '.[notify]' pytest pytest-timeout pytest-xdist aiosmtpd hypothesis \
        matplotlib nbclient nest-asyncio 'numpy<2' pandas polars
    # NumPy 2 calls functions that wine 8 lacks. The tests import the checkout, and not this copy.
    rm -r "$root/python/Lib/site-packages/tagma_nb"
    # Wine 8 lacks this library, which Rust's extensions need; and WMI, on which `platform` would hang.
    printf 'LIBRARY bcryptprimitives\nEXPORTS\nProcessPrng=advapi32.SystemFunction036\n' >"$root/prng.def"
    x86_64-w64-mingw32-ld --shared --entry 0 "$root/prng.def" -o "$root/python/bcryptprimitives.dll"
    rm "$root/python/DLLs/_wmi.pyd"
    touch "$root/.installed"
fi

export WINEPATH="Z:$root/python/Library/bin" PYTHONPATH="Z:$PWD"
(($#)) || set -- -n 2 tests/engine tests/cli tests/notebook/test_kernels.py tests/hosts
# Python under wine cannot start with its streams on a file.
true | wine "$root/python/python.exe" -m pytest "$@" 2>&1 | cat
