#!/usr/bin/env bash
# Makes the Debian package and a portable wheel of a finished build, in its folder `dist`.
# Usage: scripts/package.sh [BUILD_FOLDER]
set -euo pipefail
source=$(realpath "$(dirname "$0")/..")
build=$(realpath "${1:-$source/build}")
if [[ ! -x $build/bin/heddle ]]; then
  echo "$build has no build of Heddle; run scripts/quickstart.sh first" >&2
  exit 2
fi

"$source/scripts/setup.sh" --package
tools=$build/toolkits/package
if [[ ! -x $tools/bin/auditwheel ]]; then
  python3 -m venv "$tools"
  "$tools/bin/python" -m pip install --quiet scikit-build-core==1.2.1 auditwheel==6.8.2 \
    patchelf==0.19.3.0
fi
scratch=$(mktemp -d)
trap 'wait; rm -rf "$scratch"' EXIT

cpack --config "$build/CPackConfig.cmake" -B "$scratch" &
deb=$!
"$tools/bin/python" -m pip wheel --quiet --no-build-isolation --no-deps --wheel-dir "$scratch" \
  --config-settings "cmake.define.HEDDLE_PREBUILT=$build" "$source"
# This copies in the shared libraries that a system may lack, under names that clash with no other.
PATH=$tools/bin:$PATH auditwheel repair --wheel-dir "$build/dist" "$scratch"/*.whl
wait $deb
mv "$scratch"/*.deb "$build/dist"
ls -1 "$build"/dist/*
