#!/usr/bin/env bash
# Counts ARM's instructions for a tile of the search, on rows of 128 columns, here and at an earlier
# commit: bash benchmarks/arm/count.sh COMMIT
# Time under an emulator means nothing. Needs Debian's g++-aarch64-linux-gnu and qemu-user.
set -euo pipefail
commit=$1 scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

build() {
    aarch64-linux-gnu-g++ -std=c++17 -O3 -fopenmp-simd -fno-math-errno -static \
        -I "$1" benchmarks/arm/tiles.cpp -o "$scratch/$2"
}
git archive "$commit" cython_ext | tar -x -C "$scratch"
build "$scratch/cython_ext" before
build cython_ext now

# qemu then logs a line for each instruction. Its version 8.1 renamed the variable.
export QEMU_SINGLESTEP=1 QEMU_ONE_INSN_PER_TB=1
# A second round less the first leaves the set-up out.
per_tile() {
    for rounds in 1 2; do
        tiles=$(qemu-aarch64 -cpu "$2" -d exec,nochain -D "$scratch/log" "$scratch/$1" "$3" $rounds)
        counts[rounds]=$(grep -c ^Trace "$scratch/log")
    done
    echo $(((counts[2] - counts[1]) / tiles))
}

echo "| Tile | Processor | Instructions at $commit | Now | Ratio |"
echo "| --- | --- | --- | --- | --- |"
for case in "int8 neoverse-n1" "int8 cortex-a72" "float32 neoverse-n1"; do
    read -r tile processor <<< "$case"
    before=$(per_tile before "$processor" "$tile") now=$(per_tile now "$processor" "$tile")
    echo "| $tile | $processor | $before | $now | $(awk "BEGIN { printf \"%.2f\", $now / $before }") |"
done
