"""Gathers the licences of other people's code in a build, for installing with it.

Usage: notices.py BUILD_FOLDER MAKE_PROGRAM

The build's own records name each header that was compiled and each archive that was linked, ldd
names the shared libraries, and dpkg knows their packages and those packages' licences.
"""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

# Their licences ask for no notice in a program, and no package of ours carries them.
TOOLCHAIN = re.compile(r"libc6|linux-libc-dev|libstdc\+\+|libgcc-|libclang-common-")
ABSOLUTE_PATH = re.compile(r"(?<!\S)/\S+")


def output(*command: str | Path) -> str:
    environment = {**os.environ, "LC_ALL": "C", "LD_LIBRARY_PATH": ""}
    return subprocess.run(command, capture_output=True, text=True, env=environment).stdout


def build_records(build: Path, make: str) -> Iterable[str]:
    """Those of the product, and not of the tests."""
    if not (build / "build.ninja").exists():
        for pattern in "*.o.d", "link.txt":
            yield from (path.read_text() for path in build.glob(f"src/**/{pattern}"))
        return
    for record in output(make, "-C", build, "-t", "deps").split("\n\n"):
        if record.startswith("src/"):
            yield record
    for record in (build / "build.ninja").read_text().split("\n\n"):
        if record.lstrip().startswith(("build lib/", "build bin/")):
            yield record


def outside_files(build: Path, make: str) -> set[Path]:
    binaries = [*build.glob("bin/*"), *build.glob("lib/*")]
    words = set(ABSOLUTE_PATH.findall("\n".join(build_records(build, make))))
    words.update(re.findall(r"=> (/.*) \(0x", output("ldd", *binaries)))
    ours = Path(__file__).resolve().parents[1], build.resolve()
    paths = {Path(word).resolve() for word in words}
    return {path for path in paths if path.is_file() and not any(map(path.is_relative_to, ours))}


def owners(paths: set[Path]) -> dict[Path, str]:
    if not shutil.which("dpkg-query"):
        return {}
    # dpkg knows some files by their names from before /lib became a link to /usr/lib.
    names = {name: path for path in paths for name in (str(path), str(path).removeprefix("/usr"))}
    rows = (line.partition(": ") for line in output("dpkg-query", "-S", *names).splitlines())
    return {names[name]: re.split("[:,]", owner)[0] for owner, _, name in rows if name in names}


def section(title: str, text: str) -> str:
    return f"\n{'=' * 100}\n{title}\n{'=' * 100}\n\n{text}"


def notices(paths: set[Path]) -> str:
    owner_of = owners(paths)
    unknown = {path.parent for path in paths if path not in owner_of}
    packages_of: dict[str, list[str]] = {}
    for package in sorted(set(owner_of.values())):
        licence = Path("/usr/share/doc", package, "copyright")
        if TOOLCHAIN.match(package):
            continue
        if licence.exists():
            packages_of.setdefault(licence.read_text(errors="replace"), []).append(package)
        else:
            unknown.add(licence.parent)
    text = (
        "Heddle was built with these packages of its system. It holds code from some, and loads\n"
        "the others as shared libraries, which a portable wheel carries unchanged but for their\n"
        "names. `apt-get source PACKAGE=VERSION` on that system gives the source of each.\n"
    )
    for licence_text, packages in packages_of.items():
        versions = output("dpkg-query", "-W", "-f=${Package}=${Version}\n", *packages)
        text += section("\n".join(sorted(set(versions.split()))), licence_text)
    for name in sorted(set(re.findall(r"/usr/share/common-licenses/[\w.+-]*\w", text))):
        if Path(name).is_file():
            text += section(name, Path(name).read_text())
    if unknown:
        folders = "".join(f"{folder}\n" for folder in sorted(unknown))
        text += section("No licence was found for the files in these folders", folders)
        print(
            f"No licence was found for the files in {len(unknown)} folders. Before you pass this "
            "build on, see the end of share/doc/heddle/third-party.txt.",
            file=sys.stderr,
        )
    return text


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    sys.stdout.buffer.write(notices(outside_files(Path(sys.argv[1]), sys.argv[2])).encode())
