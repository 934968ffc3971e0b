"""Checks that each folder of src/ includes only what its layer allows.

Usage: check_layers.py [SRC]
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Each folder may include these, and whatever they may. `ship` is wiring, and may include any.
LAYERS: dict[str, list[str]] = {
    "base": [],
    "abi": [],
    "symbols": ["base"],
    "ir": ["base", "abi"],
    "ptx": ["ir"],
    "passes": ["ir"],
    "exec": ["base", "abi"],
    "jit": ["passes", "exec"],
    "agent": ["exec"],
    "profile": ["agent", "symbols"],
    "program": ["ptx", "jit", "agent"],
    "core": ["program"],
    "findings": ["symbols"],
    "check": ["core", "findings"],
    "api": ["base"],
    "link": ["base"],
    "local": ["api", "check"],
    "marshal": ["api", "ptx"],
    "trace": ["marshal"],
    "remote": ["marshal", "link"],
    "cudart": ["api", "abi"],
    "nvml": ["api", "core"],
    "math": ["exec"],
    "libraries": ["api", "math"],
}
# Outside headers that only these folders may include.
CONFINED = [
    (re.compile(r"llvm(-c)?/"), ("jit/",)),
    (re.compile(r"openssl/"), ("link/",)),
    (re.compile(r"elfutils/"), ("symbols/dw/",)),
    (
        re.compile(
            r"sys/|linux/|netinet/|(unistd|dlfcn|fcntl|pthread|sched|signal|link|windows)\.h"
        ),
        ("base/os/", "ship/loader/audit.cpp", "ship/loader/attach.cpp", "ship/sampler/"),
    ),
]
INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)')


def reach(folder: str) -> set[str]:
    return {folder}.union(*map(reach, LAYERS[folder]))


def fault(source: str, header: str) -> str | None:
    folder, target = source.split("/")[0], header.split("/")[0]
    for pattern, places in CONFINED:
        if pattern.match(header) and not source.startswith(places):
            return f"only {' and '.join(places)} may include {header}"
    if ".." in header.split("/"):
        return f"name {header} from src/"
    if folder != "ship" and (target in LAYERS or target == "ship") and target not in reach(folder):
        return f"{folder} may not include {target}"
    return None


def faults(root: Path) -> Iterator[str]:
    for folder in sorted(each for each in root.iterdir() if each.is_dir()):
        if folder.name not in LAYERS and folder.name != "ship":
            yield f"{folder}: give this folder a row in {Path(__file__).name}"
            continue
        for path in sorted(folder.rglob("*")):
            if path.suffix not in (".h", ".cpp", ".def", ".inc"):
                continue
            for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
                match = INCLUDE.match(line)
                if match and (found := fault(path.relative_to(root).as_posix(), match[1])):
                    yield f"{path}:{number}: {found}"


if __name__ == "__main__":
    sources = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent / "src"
    sys.exit("\n".join(faults(sources)) or None)
