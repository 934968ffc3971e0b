#!/usr/bin/env bash
# Unpacks the parts of Debian's Wine that the tests need, for 64 and 32 bits, into a folder.
# Installing it would upgrade much of the system, to match the 32-bit libraries.
# Usage: scripts/wine.sh FOLDER
set -euo pipefail
mkdir -p "$1"
cd "$1"
[[ ! -e ready ]] || exit 0

mkdir -p apt/lists/partial
apt=(apt-get -qq -o APT::Architectures::=amd64 -o APT::Architectures::=i386 -o APT::Sandbox::User=root
     -o Acquire::Languages=none -o "Dir::State::lists=$PWD/apt/lists" -o "Dir::Cache=$PWD/apt")
"${apt[@]}" update || echo "apt-get update failed; using the lists at hand" >&2
# The preloaders reserve Windows' fixed addresses. Without them, one start in some thousands finds
# Linux's heap there, and fails.
(cd apt && "${apt[@]}" download wine64{,-preloader} wine32{,-preloader}:i386 libwine:{amd64,i386} \
  libz-mingw-w64)

# What console programs and OpenSSL load.
parts=(./usr/share/wine/nls '*-unix/'{bcrypt,crypt32,ntdll,win32u,ws2_32}.so
       '*-windows/'{advapi32,apisetschema,bcrypt,crypt32,gdi32,imm32,kernel32,kernelbase}.dll
       '*-windows/'{msvcrt,ntdll,rpcrt4,rsaenh,sechost,ucrtbase,user32,version}.dll
       '*-windows/'{win32u.dll,ws2_32.dll,conhost.exe})
for package in apt/libwine_*.deb; do
  dpkg-deb --fsys-tarfile "$package" | tar -x --wildcards "${parts[@]}"
done
for package in apt/{wine,libz}*.deb; do dpkg-deb -x "$package" .; done
cp usr/x86_64-w64-mingw32/lib/zlib1.dll usr/lib/x86_64-linux-gnu/wine/x86_64-windows
mv usr/lib/wine/wineserver64 usr/lib/wine/wineserver
rm -r apt
touch ready
