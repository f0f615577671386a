#!/usr/bin/env bash
# Runs the hardware tests and benchmarks, the most valuable first, and writes each result as it comes.
#
#   run answers [FILE]   is it right, and does anything wait for another stream?
#   run speed [FILE]     how fast is it, and what does compute-sanitizer say?
#
# Each ends within 9 minutes. Each test has a process and a time limit of its own.
set -u
shopt -s extglob
case ${1:-} in
    answers | speed) part=$1 ;;
    *) echo "usage: $0 answers|speed [FILE]" >&2 && exit 2 ;;
esac
results=$(realpath "${2:-$part.txt}")
cd "$(dirname "$0")" || exit
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export CANDLE_PTX=$PWD/candle CUVISE_CACHE=$scratch/cache RUST_BACKTRACE=1
deadline=520
passed=0 skipped=() failed=()

# On the simulator's library the benchmarks only show that they work.
quick=${CUVISE_SIM:+--quick}

skip() {
    echo "== skipped: $*"
    skipped+=("$*")
}

# step SECONDS NAME COMMAND...
step() {
    local limit=$1 name=$2 start=$SECONDS left=$((deadline - SECONDS)) status why
    shift 2
    if ((left <= 0)); then
        echo "== NOT RUN, as the time is up: $name"
        failed+=("$name (not run)")
        return
    fi
    # Not through a pipe, which a child that hangs could keep open.
    timeout --kill-after=3 $((limit < left ? limit : left)) "$@" >"$scratch/output" 2>&1 </dev/null
    status=$?
    grep -E '^(\||### )' "$scratch/output" >>"$scratch/tables"
    why=$(grep -m 1 -o -E '(skipped: |\.\.\. ignored).*|Device not supported' "$scratch/output")
    if ((status == 0)) || [ "$why" = "Device not supported" ]; then
        grep -v -E '^(skipped: .*|running [0-9]+ tests?|test result: .*|test .* \.\.\. (ok|ignored.*)|)$' "$scratch/output"
        if [ -n "$why" ]; then
            skip "$name: ${why#@(skipped:|... ignored) }"
        else
            echo "== ok, $((SECONDS - start)) s: $name"
            passed=$((passed + 1))
        fi
    else
        head -n 400 "$scratch/output"
        ((status == 124 || status == 137)) && status="over its time limit"
        echo "== FAILED ($status): $name"
        failed+=("$name")
    fi
}

# each SECONDS PROGRAM [FILTER...]: runs the program's tests one by one.
each() {
    local limit=$1 program=$2 name names
    shift 2
    mapfile -t names < <("test/$program" --list "$@" | sed -n 's/: test$//p')
    ((${#names[@]} > 0)) || failed+=("$program lists no tests")
    for name in "${names[@]}"; do
        step "$limit" "$program: $name" "test/$program" --exact "$name" --nocapture
    done
}

# with_library NAME EXAMPLE: runs an example that loads one of NVIDIA's libraries through cudarc.
with_library() {
    local folders file
    mapfile -t folders < <(python3 -c 'import sys; print(*sys.path, sep="\n")' 2>/dev/null | sed -n 's|.$|&/nvidia|p')
    file=$(find "${folders[@]}" /usr/local/cuda/ /usr/lib/*-linux-gnu -name "lib$1.so.*" -print -quit 2>/dev/null)
    if [ -z "$file" ] || [ -n "${CUVISE_SIM:-}" ]; then
        skip "$2: it needs lib$1 and a real GPU"
        return
    fi
    ln -sf "$file" "$scratch/lib$1.so"
    step 40 "$2, with $file" env "LD_LIBRARY_PATH=$scratch:$(dirname "$file"):${LD_LIBRARY_PATH:-}" "example/$2"
}

# Nsight Systems must report the range that the example marks.
under_nsight_systems() {
    if ! command -v nsys >/dev/null || [ -n "${CUVISE_SIM:-}" ]; then
        skip "profile under Nsight Systems: it needs nsys and a real GPU"
        return
    fi
    step 40 "profile under Nsight Systems" bash -o pipefail -c \
        'nsys profile --capture-range=cudaProfilerApi --stats=true --output "$0" example/profile |
            grep "one request"' "$scratch/profile"
}

answers() {
    step 20 saxpy example/saxpy
    each 20 conformance driver_keeps_the_rules
    each 15 behaviour late_work::
    step 45 stalls bench/gpu stalls $quick
    each 20 behaviour checked::
    each 20 launchers
    each 30 gpt2 on_the_gpu
    each 60 rewrites older_forms_mean
    each 40 generated
    each 20 behaviour --skip late_work:: --skip checked::
    each 30 samples each_sample
    each 20 samples triton::
    each 20 conformance clients::
    each 30 simulator instructions:: correct_twins tensor_cores:: --skip mistakes_with
    each 30 rewrites fp8::
    each 40 random_programs
    each 40 recorded_programs
    each 30 parts
    each 15 bridge
    with_library cublas cublas
    with_library nccl all_reduce
    under_nsight_systems
    if command -v python3 >/dev/null; then
        step 60 "DLPack with PyTorch" python3 exchange.py example/libexchange.so
    else
        skip "DLPack with PyTorch: there is no python3"
    fi
    each 30 candle
}

speed() {
    step 45 checks bench/gpu checks $quick
    step 40 "GPT-2" bench/gpt2 $quick
    step 35 launches bench/gpu launches $quick
    step 65 uploads bench/gpu uploads $quick
    step 75 downloads bench/gpu downloads $quick
    step 75 settings bench/gpu settings $quick
    step 20 fills bench/gpu fills $quick
    if command -v compute-sanitizer >/dev/null && [ -z "${CUVISE_SIM:-}" ]; then
        # Most of these launches are faulty, and the checks must keep each inside its memory. The
        # sanitizer sees only allocations, so the cache that would hide their ends is off.
        step 60 "faulty checked launches under compute-sanitizer" env CUVISE_BLOCK_CACHE=off \
            compute-sanitizer --error-exitcode 9 --report-api-errors no \
            test/behaviour checked:: --test-threads 1 --quiet
        # Left out are the tests that fault, fork, race or reset on purpose, or that count on the cache.
        step 120 compute-sanitizer env CUVISE_BLOCK_CACHE=off \
            compute-sanitizer --error-exitcode 9 --report-api-errors no --target-processes all \
            --track-stream-ordered-races all test/behaviour --test-threads 1 --quiet \
            --skip checked:: --skip fault --skip fork --skip late_work:: --skip has_reset_it --skip trim_gives_back
    else
        skip "compute-sanitizer: it needs that program and a real GPU"
    fi
    step 90 libraries env CUDA_CACHE_DISABLE=1 bench/library
}

report() {
    nvidia-smi --query-gpu=name,driver_version,compute_cap --format=csv 2>&1
    echo "$(nproc) cores, $(uname -sr)"
    : >"$scratch/tables"
    "$part"
    echo
    sed 's/^### .*/\n&\n/' "$scratch/tables"
    echo
    ((${#skipped[@]} == 0)) || printf 'skipped: %s\n' "${skipped[@]}"
    ((${#failed[@]} == 0)) || printf 'FAILED: %s\n' "${failed[@]}"
    echo "$passed passed, ${#skipped[@]} skipped and ${#failed[@]} failed, in $SECONDS s"
    ((${#failed[@]} == 0))
}

report 2>&1 | tee "$results"
exit "${PIPESTATUS[0]}"
