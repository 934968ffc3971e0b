"""The driver's table for test runners: see src/ship/libcuda/harness.h."""

from __future__ import annotations

import ctypes
import os
import threading
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int
from pathlib import Path

from heddle._files import LIBRARY_FOLDER

_TABLE_ID = b"Heddle harness1\0"


class _Table(ctypes.Structure):
    _fields_ = (
        ("is_in_use", CFUNCTYPE(c_int)),
        ("is_busy", CFUNCTYPE(c_int)),
        ("wait", CFUNCTYPE(None, c_int)),
        ("recover", CFUNCTYPE(c_int)),
        ("turn_page", CFUNCTYPE(None)),
    )


def _loaded(name: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(name, os.RTLD_NOLOAD)
    except OSError:
        return None


class Harness:
    def __init__(self, driver: ctypes.CDLL, table: _Table) -> None:
        self._driver = driver
        self._table = table
        self._waiter: threading.Thread | None = None

    @staticmethod
    def find() -> Harness | None:
        """None unless the driver that is loaded is Heddle's."""
        driver = _loaded("libcuda.so.1")
        table = POINTER(_Table)()
        ask = getattr(driver, "cuGetExportTable", None)
        if driver is None or ask is None or ask(byref(table), _TABLE_ID) != 0:
            return None
        return Harness(driver, table.contents)

    def is_in_use(self) -> bool:
        return bool(self._table.is_in_use())

    def is_waiting(self) -> bool:
        """Whether the work for which wait() gave up is still running."""
        return self._waiter is not None and self._waiter.is_alive()

    def wait(self, seconds: float, *, orders: bool) -> bool:
        """Waits for all the device's work, and gives whether it ended in time."""
        if not self._table.is_busy():
            self._table.wait(orders)
            return True
        # On another thread, so that this one can give up, and can take signals.
        self._waiter = threading.Thread(target=self._table.wait, args=[orders], daemon=True)
        self._waiter.start()
        self._waiter.join(seconds)
        return not self.is_waiting()

    def recover(self) -> str | None:
        """Ends the effects of a kernel's fault, and gives the name of its error."""
        code = self._table.recover()
        if code == 0:
            return None
        for path in Path(LIBRARY_FOLDER).glob("libcudart.so.*"):
            if runtime := _loaded(path.name):
                runtime.cudaGetLastError()
        name = c_char_p()
        self._driver.cuGetErrorName(code, byref(name))
        return name.value.decode() if name.value else f"error {code}"

    def turn_page(self) -> None:
        self._table.turn_page()
