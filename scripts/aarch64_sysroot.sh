#!/usr/bin/env bash
# Unpacks the arm64 builds of the libraries that Heddle and its compiler's tests need into a folder.
# Installing them would upgrade much of the system, to match their versions.
# Usage: scripts/aarch64_sysroot.sh FOLDER
set -euo pipefail
libraries=$("$(dirname "$0")/setup.sh" --libraries)
mapfile -t packages <<<"$libraries"
packages+=(libgmock-dev libmpfr-dev)
mkdir -p "$1"
cd "$1"
[[ $(cat ready 2>/dev/null) != "${packages[*]}" ]] || exit 0

# To this apt, the machine is an Arm one with nothing installed.
mkdir -p apt/{lists,archives}/partial
touch apt/status
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User=root
     -o Acquire::Languages=none -o "Dir::State=$PWD/apt" -o "Dir::State::status=$PWD/apt/status"
     -o "Dir::Cache=$PWD/apt" -o Debug::NoLocking=1)
echo "Fetching Debian's arm64 libraries into $PWD"
"${apt[@]}" update || echo "apt-get update failed; using the lists at hand" >&2
"${apt[@]}" install --download-only --no-install-recommends "${packages[@]}"
printf '%s\0' apt/archives/*.deb | xargs -0 -P "$(nproc)" -I {} dpkg-deb -x {} .

# Absolute paths would lead out of the folder.
sed -i 's|;/usr/lib/|;${CMAKE_SYSROOT}/usr/lib/|g' usr/lib/llvm-*/lib/cmake/llvm/LLVMExports.cmake
find . -type l -lname '/*' -printf '%p\0%l\0' |
  while IFS= read -rd '' link && IFS= read -rd '' target; do ln -sfnr ".$target" "$link"; done
rm -r apt
echo "${packages[*]}" >ready
