#!/usr/bin/env bash
# Runs the hardware tests and benchmarks, and writes one results file: the argument, or results.txt.
# The time limits add up to under 10 minutes.
set -u
results=$(realpath "${1:-results.txt}")
cd "$(dirname "$0")" || exit
export CRITERION_HOME
CRITERION_HOME=$(mktemp -d)
export CANDLE_PTX=$PWD/candle
failed=0

step() {
    local seconds=$1
    shift
    echo "== $*"
    timeout --kill-after=5 "$seconds" "$@" || { echo "== FAILED ($?): $*"; failed=1; }
}

{
    nvidia-smi --query-gpu=name,driver_version,compute_cap --format=csv || echo "nvidia-smi did not run"
    step 15 example/saxpy
    step 130 test/behaviour
    step 30 test/conformance --nocapture
    step 10 test/bridge
    step 20 test/fp8
    step 30 test/candle
    step 90 env CUDA_CACHE_DISABLE=1 bench/library
    step 90 bench/host --bench --noplot
    step 180 bench/transfer --bench --noplot
    echo "== $([ $failed = 0 ] && echo passed || echo FAILED)"
} >"$results" 2>&1
rm -rf "$CRITERION_HOME"
tail -n 1 "$results"
exit $failed
