#!/usr/bin/env bash
# Builds Heddle for Windows, in 64 and 32 bits, and packs build/windows/heddle-windows.zip.
# With --test it also runs the tests under Wine, against the Linux build that scripts/test.sh made.
# With -DLLVM_DIR=FOLDER, of an LLVM for Windows, it builds and tests the device too.
# Usage: scripts/windows.sh [--test] [CMAKE_OPTION...]
set -euo pipefail
cd "$(dirname "$0")/.."

tests=OFF
if [[ ${1-} == --test ]]; then
  tests=ON
  shift
fi
# Both mostly wait, for the network and the disk.
[[ $tests == OFF ]] || scripts/wine.sh build/toolkits/wine &
scripts/setup.sh --windows
wait $!

for preset in windows windows32; do
  cmake --preset $preset -DHEDDLE_BUILD_TESTS=$tests "$@" >/dev/null
  cmake --build --preset $preset --parallel "$(nproc)"
done

staged=build/windows/zip
rm -rf $staged build/windows/heddle-windows.zip
mkdir $staged
cp -r build/windows/bin $staged/heddle
cp -r LICENSE README.md docs $staged/heddle
cp /usr/share/doc/libfmt-dev/copyright $staged/heddle/licenses/fmt.txt
cp /usr/share/doc/libxxhash-dev/copyright $staged/heddle/licenses/xxhash.txt
cp /usr/share/doc/mingw-w64-common/copyright $staged/heddle/licenses/mingw-w64.txt
[[ ! -e $staged/heddle/heddle-jit.dll ]] ||
  cp /usr/share/doc/llvm-19-dev/copyright $staged/heddle/licenses/llvm.txt
(cd $staged && zip -qr ../heddle-windows.zip heddle)
[[ $tests == ON ]] || exit 0

linux=${HEDDLE_TEST_BUILD:-$PWD/build}
HEDDLE_TEST_BUILD=$linux HEDDLE_TEST_WINE=$PWD/build/toolkits/wine PYTHONPATH=tests/link \
  HEDDLE_TEST_NVCC=$(sed -n 's/^CUDAToolkit_NVCC_EXECUTABLE:[A-Z]*=//p' "$linux/CMakeCache.txt") \
  python3 -B -m unittest discover -s tests/windows
