#!/bin/sh
# Runs a program on the simulated driver that lies beside this script. CUVISE_SIM says which machine.
if [ $# -eq 0 ]; then
    echo "usage: $0 PROGRAM [ARGUMENT...]" >&2
    exit 2
fi
here=$(cd "$(dirname "$0")" && pwd) || exit
case $here in
    *[:\;]*) echo "$0: the loader cannot search a folder with : or ; in its path" >&2 && exit 2 ;;
esac
export LD_LIBRARY_PATH="$here${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"

# The simulator runs the PTX that a cubin carries, and only one with line information carries any.
# As the loader's auditor, the library asks NVRTC and nvJitLink for that.
export LD_AUDIT="$here/libcuda.so.1${LD_AUDIT:+:$LD_AUDIT}"
export NVCC_APPEND_FLAGS="${NVCC_APPEND_FLAGS:+$NVCC_APPEND_FLAGS }-lineinfo"
exec "$@"
