"""Where the package keeps what CMake has built."""

import os

_ROOT = os.path.dirname(os.path.abspath(__file__))

COMMAND = os.path.realpath(os.path.join(_ROOT, "bin", "heddle"))
LIBRARY_FOLDER = os.path.realpath(os.path.join(_ROOT, "lib"))


def parse_environment(block: bytes) -> dict[bytes, bytes]:
    """Reads the form that /proc/PID/environ has."""
    entries = (entry.partition(b"=") for entry in block.split(b"\0"))
    return {name: value for name, equals, value in entries if name and equals}
