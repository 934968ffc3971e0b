"""Fetches conda-forge's OpenSSL, zstd and LZ4 for 64-bit Windows.

Usage: windows_libraries.py FOLDER. It leaves their headers in FOLDER/Library/include, and what is
to be shipped in FOLDER/ship.
"""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
from pathlib import Path

PACKAGES = ["openssl=3", "zstd=1.5", "lz4-c=1.10"]
# Windows loads one DLL of each name, and a program's own OpenSSL must not meet ours. A new name is
# as long as the old one, whose place it takes in the files.
NAMES = {
    "libcrypto-3-x64.dll": "heddle-crypto-3.dll",
    "libssl-3-x64.dll": "heddle-ssl-3.dll",
    "zstd.dll": "zstd.dll",
    "lz4.dll": "lz4.dll",
}
# Microsoft's redistributable may not be passed on. The few C functions that these take from it are
# also in the C library that comes with Windows 10.
IMPORTS = {**NAMES, "VCRUNTIME140.dll": "ucrtbase.dll\0\0\0\0"}


def fetch(folder: Path) -> None:
    if shutil.which("micromamba") is None:
        sys.exit("The Windows build takes its libraries from conda-forge; install micromamba")
    options = ["--quiet", "--yes", "--no-deps", "--platform=win-64", "--channel=conda-forge"]
    subprocess.run(["micromamba", "create", *options, f"--prefix={folder}", *PACKAGES], check=True)
    staged = folder / "staged"
    for record in (folder / "conda-meta").glob("*.json"):
        package = json.loads(record.read_text(encoding="utf-8"))
        licences = Path(package["extracted_package_dir"]) / "info/licenses"
        shutil.copytree(licences, staged / "licenses" / package["name"], dirs_exist_ok=True)
    for file, name in NAMES.items():
        contents = (folder / "Library/bin" / file).read_bytes()
        for old, new in IMPORTS.items():
            contents = contents.replace(f"{old}\0".encode(), f"{new}\0".encode())
        (staged / name).write_bytes(contents)
    staged.rename(folder / "ship")


if __name__ == "__main__":
    if not Path(sys.argv[1], "ship").exists():
        fetch(Path(sys.argv[1]).resolve())
