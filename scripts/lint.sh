#!/usr/bin/env bash
# Checks format, layers, Python and C++. Run scripts/test.sh first: clang-tidy reads its build.
# With --windows, clang-tidy also checks the files for Windows, after scripts/windows.sh --test.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/setup.sh --lint
tools=build/toolkits/lint
if [[ ! -x $tools/bin/pytest ]]; then
  python3 -m venv $tools
  $tools/bin/pip install --quiet ruff==0.17.8 mypy==2.5.0 pytest==9.2.0  # the last for its types
fi

# The files that git has or would take, with these patterns.
files() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

failed=()
check() {
  echo "== $1"
  "${@:2}" || failed+=("$1")
}

format() { files '*.h' '*.c' '*.cpp' '*.cu' '*.cuh' | xargs -0 clang-format-19 --dry-run --Werror; }
types() { files '*.py' ':!tests' ':!examples/python' | xargs -0 $tools/bin/mypy; }
# tidy BUILD_FOLDER PATTERN...
tidy() {
  files "${@:2}" | python3 scripts/units.py "$1" |
    xargs -0 -n 1 -P "$(nproc)" clang-tidy-19 -p "$1" --quiet --extra-arg=-Wno-ignored-gch 2>&1 |
    sed '/^[0-9]* warnings\? generated\.$/d'
}

check layers python3 scripts/check_layers.py
check clang-format format
check ruff $tools/bin/ruff check .
check "ruff format" $tools/bin/ruff format --check --quiet .
check mypy types
check clang-tidy tidy build '*.cpp' ':!*/windows/*'
if [[ ${1-} == --windows ]]; then
  check "clang-tidy for Windows" tidy build/windows '*/windows/*.cpp'
fi

if ((${#failed[@]})); then
  echo "Failed: ${failed[*]}" >&2
  exit 1
fi
