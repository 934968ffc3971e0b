"""Heddle runs CUDA programs on the CPU. This package holds the command and its libraries.

Call heddle.activate() before importing a CUDA package, or run `pytest --heddle`.
"""

from heddle._activate import Error, activate
from heddle._files import COMMAND, LIBRARY_FOLDER

__all__ = ["COMMAND", "LIBRARY_FOLDER", "Error", "activate"]
