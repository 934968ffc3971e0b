"""heddle.activate()."""

from __future__ import annotations

import os

TYPE_CHECKING = False  # the command starts through this module, so it imports little
if TYPE_CHECKING:
    from collections.abc import Sequence


class Error(RuntimeError):
    """Heddle cannot be used in this process as asked."""

    __module__ = "heddle"


def activate(
    *,
    threads: int | None = None,
    devices: int | None = None,
    arch: str | None = None,
    mode: str | None = None,
    isa: str | None = None,
    log: str | None = None,
    cache: bool | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    remote: str | Sequence[str] | None = None,
    keys: str | os.PathLike[str] | None = None,
) -> None:
    """Makes Heddle the CUDA driver of this process, and of the children that it starts.

    Call it before CuPy, Numba or any other client is imported. The arguments are the options of
    `heddle run`; one that is left out keeps its HEDDLE_* variable or its default. It may be called
    again, but once CUDA has been used the options cannot change.

    Raises Error, and changes nothing, if an option is bad or another driver or runtime is loaded.
    """
    from heddle._process import enter

    options = {
        "threads": threads,
        "devices": devices,
        "arch": arch,
        "mode": mode,
        "isa": isa,
        "log": log,
        "cache": None if cache is None else "on" if cache else "off",
        "cache-dir": None if cache_dir is None else os.path.abspath(cache_dir),
        "remote": remote if remote is None or isinstance(remote, str) else ",".join(remote),
        "keys": None if keys is None else os.fspath(keys),
    }
    enter("run", [f"--{name}={value}" for name, value in options.items() if value is not None])
