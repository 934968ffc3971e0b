#!/usr/bin/env bash
# Installs the Debian or Ubuntu packages that are missing.
# Usage: scripts/setup.sh [--tests] [--lint] [--windows] [--aarch64] [--package] [--list]
# With --list it only prints their names. --libraries prints all libraries, missing or not.
set -euo pipefail

packages=(g++ cmake ninja-build pkg-config python3 llvm-19-dev zlib1g-dev
          libcli11-dev libdw-dev libfmt-dev liblz4-dev libssl-dev libxxhash-dev libzstd-dev
          libboost-dev libeigen3-dev gemmi-dev libopenblas64-pthread-dev nlohmann-json3-dev)
for option in "$@"; do
  case $option in
    --tests) packages+=(clang-19 libgmock-dev libgtest-dev libmpfr-dev python3-numpy python3-venv gdb openmpi-bin
                        libegl-dev libegl-mesa0 libgl-dev libgl1-mesa-dri libopengl-dev)
             packages+=(bash-completion fish mandoc python3-pytest-xdist zsh)
             # Ubuntu has these under other names. Without them, their tests are skipped.
             if grep -qsx ID=debian /etc/os-release; then packages+=(chromium linux-perf); fi ;;
    --lint) packages+=(clang-format-19 clang-tidy-19 ocl-icd-opencl-dev python3-venv) ;;
    --windows) packages+=(g++-mingw-w64-x86-64-posix g++-mingw-w64-i686-posix libc6-i386 libunwind8
                          zip) ;;
    --aarch64) packages+=(g++-aarch64-linux-gnu python3-venv qemu-user) ;;
    --package) packages+=(dpkg-dev file python3-venv) ;;
    --list) lists=yes ;;
    --libraries) printf '%s\n' "${packages[@]}" | grep -e '-dev$'; exit ;;
    *) echo "usage: $0 [--tests] [--lint] [--windows] [--aarch64] [--package] [--list]" >&2; exit 2 ;;
  esac
done

if ! command -v apt-get >/dev/null; then
  echo "No apt-get here. Make sure that you have what Debian calls: ${packages[*]}" >&2
  exit 0
fi

missing=()
for package in "${packages[@]}"; do
  [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
    missing+=("$package")
done
((${#missing[@]})) || exit 0
if [[ -v lists ]]; then
  printf '%s\n' "${missing[@]}"
  exit 0
fi

echo "Installing ${missing[*]}"
as_root=(env DEBIAN_FRONTEND=noninteractive)
((EUID == 0)) || as_root=(sudo "${as_root[@]}")
# An unrelated package source that is out of reach need not stop the installation.
"${as_root[@]}" apt-get update -qq || echo "apt-get update failed; using the lists at hand" >&2
"${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}"
