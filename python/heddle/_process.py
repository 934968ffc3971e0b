"""Gives a running process what the launcher gives a new one."""

import ctypes
import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from heddle._activate import Error
from heddle._files import COMMAND, LIBRARY_FOLDER, parse_environment
from heddle._harness import Harness

_AUDIT_MODULE = "libheddle_audit.so"

# Whether new libraries are watched, by the loader or by our hook; None until that is first asked.
_is_reached: bool | None = None


def call(words: Sequence[str], environment: Mapping[str, str] | None = None) -> bytes:
    """Runs the command, and gives its output."""
    try:
        done = subprocess.run(
            [COMMAND, *words], env=environment, stdin=subprocess.DEVNULL, capture_output=True
        )
    except OSError as error:
        raise Error(f"cannot start {COMMAND} ({error.strerror}); install Heddle again") from None
    if done.returncode != 0:
        said = done.stderr.decode(errors="replace").removeprefix("heddle: ").strip()
        raise Error(said or f"{COMMAND} ended with status {done.returncode}")
    return done.stdout


def _changes(command: str, options: Sequence[str], fixed: Mapping[str, str]) -> dict[str, str]:
    """Asks the launcher itself, which also judges the options."""
    environment = dict(os.environ)
    block = call([command, *options, "--", "/bin/cat", "/proc/self/environ"], environment)
    given = {os.fsdecode(k): os.fsdecode(v) for k, v in parse_environment(block).items()}
    changes = {name: value for name, value in given.items() if environment.get(name) != value}
    return {**changes, **fixed}


def _attach() -> None:
    folder = Path(LIBRARY_FOLDER)
    module = ctypes.CDLL(str(folder / _AUDIT_MODULE))
    module.heddle_obstacle.restype = ctypes.c_char_p
    if obstacle := module.heddle_obstacle():
        raise Error(
            f"{os.fsdecode(obstacle)} is loaded already, and Heddle cannot take its place. Restart "
            "Python and activate Heddle before importing any CUDA package, or start it with "
            "`heddle run python`"
        )
    ctypes.CDLL(str(folder / _AUDIT_MODULE), ctypes.RTLD_GLOBAL)
    module.heddle_attach()
    # The loader answers a later request for a name with the library that has it as its SONAME.
    for path in [*sorted(folder.glob("lib*.so.*")), folder / "libheddle_unversioned.so"]:
        ctypes.CDLL(str(path))


def enter(command: str, options: Sequence[str], fixed: Mapping[str, str] = {}) -> None:
    """Does what `heddle COMMAND OPTIONS` does for a program. `fixed` are further variables."""
    global _is_reached
    if _is_reached is None:
        _is_reached = f"/{_AUDIT_MODULE}" in Path("/proc/self/maps").read_text(errors="replace")
    changes = _changes(command, options, fixed)
    if settings := sorted(name for name in changes if name.startswith("HEDDLE_")):
        harness = Harness.find()
        if harness and harness.is_in_use():
            raise Error(
                f"this process has used CUDA, so it is too late to set {', '.join(settings)}. "
                "Restart Python, and give the options first"
            )
    if not _is_reached:
        try:
            _attach()
        except OSError as error:
            raise Error(f"cannot load Heddle's libraries ({error}); install it again") from None
        _is_reached = True
    os.environ.update(changes)
