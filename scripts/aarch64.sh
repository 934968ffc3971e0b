#!/usr/bin/env bash
# Builds Heddle for 64-bit Arm Linux, on x86-64, into build/aarch64.
# With --test it also runs the tests under qemu-user.
# Usage: scripts/aarch64.sh [--test] [CMAKE_OPTION...]
set -euo pipefail
cd "$(dirname "$0")/.."

tests=OFF
if [[ ${1-} == --test ]]; then
  tests=ON
  shift
fi
toolkits=build/toolkits
scripts/setup.sh --aarch64
scripts/aarch64_sysroot.sh $toolkits/aarch64

# NVIDIA's runtime and headers for Arm, for the test programs.
if [[ $tests == ON && ! -d $toolkits/13-aarch64 ]]; then
  python3 -m venv $toolkits/pip
  $toolkits/pip/bin/pip install --quiet --no-deps --platform manylinux2014_aarch64 \
    --target $toolkits/13-aarch64 nvidia-cuda-runtime==13.0.96 nvidia-cuda-crt==13.0.88 \
    nvidia-cuda-cccl==13.0.85 nvidia-cuda-nvcc==13.0.88
fi

cmake --preset aarch64 -DHEDDLE_BUILD_TESTS=$tests "$@" >/dev/null
cmake --build --preset aarch64 --parallel "$(nproc)"
[[ $tests == ON ]] || exit 0

# The emulator's default has pointer authentication, which is very slow there.
QEMU_CPU=${QEMU_CPU:-neoverse-n1} ctest --preset aarch64 --parallel "$(nproc)"
