"""Calls Heddle's libraries through ctypes, with the types and constants of NVIDIA's headers."""

import contextlib
import ctypes
import functools
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np

BUILD = Path(os.environ["HEDDLE_TEST_BUILD"])
INCLUDE = Path(os.environ["HEDDLE_TEST_INCLUDE"])
HEADERS = ["cuda", "cublas_v2", "cublasXt", "cublasLt", "cufftXt", "curand", "cusparse", "nccl"]
HEADERS += [f"cusolver{each}" for each in ("Dn", "Sp", "Rf", "Sp_LOWLEVEL_PREVIEW")]
TYPES = {"S": np.float32, "D": np.float64, "C": np.complex64, "Z": np.complex128}
BF16 = np.dtype([("bits", np.uint16)])
DATA_TYPES = {
    np.dtype(key): f"CUDA_{name}"
    for key, name in zip(
        [*TYPES.values(), np.float16, BF16, np.int8, np.int32],
        ["R_32F", "R_64F", "C_32F", "C_64F", "R_16F", "R_16BF", "R_8I", "R_32I"],
        strict=True,
    )
}
RANDOM = np.random.default_rng(1)


class UniqueId(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_ubyte * 128),)


class Complex32(ctypes.Structure):
    _fields_ = (("x", ctypes.c_float), ("y", ctypes.c_float))


class Complex64(ctypes.Structure):
    _fields_ = (("x", ctypes.c_double), ("y", ctypes.c_double))


def read_headers():
    """Gives each function's parameters, each typedef, and each enumerator."""
    source = "".join(f"#include <{h}.h>\n" for h in HEADERS if (INCLUDE / f"{h}.h").exists())
    command = ["c++", "-xc++", "-E", "-P", "-w", "-D__attribute__(x)=", f"-I{INCLUDE}", "-"]
    command += ["-DDISABLE_CUSPARSE_DEPRECATED", "-DDISABLE_CUSOLVER_DEPRECATED"]
    text = subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout
    calls = re.findall(r"(?<!return )(?<!= )\b((?:cu|nccl)\w+)\s*\(([^;{}()]*)\)\s*;", text)
    aliases = {name: kind for kind, name in re.findall(r"typedef\s([^;{}()]*?)\s*(\w+)\s*;", text)}
    values = {}
    for body in re.findall(r"\benum\s*\w*\s*\{([^}]*)\}", text):
        value = -1
        for name, expression in re.findall(r"(\w+)\s*(?:=([^,]*))?", body):
            with contextlib.suppress(SyntaxError, NameError):
                value = values[name] = eval(expression, {}, values) if expression else value + 1
    return dict(reversed(calls)), aliases, values


PROTOTYPES, ALIASES, CONSTANTS = read_headers()


def c_type(parameter):
    if "*" in parameter or "[" in parameter:
        return ctypes.c_void_p
    words = [word for word in parameter.split() if word != "const"]
    words = words[:-1] or words
    known = {
        "ncclUniqueId": UniqueId,
        "cuComplex": Complex32,
        "cuDoubleComplex": Complex64,
        "float": ctypes.c_float,
        "double": ctypes.c_double,
        "char": ctypes.c_byte,
        "long": ctypes.c_int64,
    }
    if found := next((known[word] for word in words if word in known), None):
        return found
    return c_type(f"{ALIASES[words[0]]} name") if words[0] in ALIASES else ctypes.c_int


def parameter_types(name):
    text = PROTOTYPES[name].strip()
    return [] if text in ("", "void") else [c_type(each) for each in text.split(",")]


class StatusError(Exception):
    pass


class Library:
    """A call raises StatusError unless it returns 0. An array stands for its address on the host,
    and a text for that constant."""

    def __init__(self, file, prefix, folder=BUILD / "lib"):
        self.code, self.prefix = ctypes.CDLL(str(Path(folder) / file)), prefix

    def __getitem__(self, name):
        names = [self.prefix + name + "_v2", self.prefix + name]
        name = next(each for each in names if each in PROTOTYPES)
        function = getattr(self.code, name)
        function.argtypes = parameter_types(name)

        def call(*arguments):
            assert len(arguments) == len(function.argtypes), name
            if status := function(*map(as_argument, arguments)):
                raise StatusError(status, name)

        return call

    def __getattr__(self, name):
        self.__dict__[name] = self[name]
        return self.__dict__[name]

    def make(self, name, *arguments, kind=np.int64):
        """Calls one whose first parameter receives a handle."""
        handle = np.zeros(1, kind)
        self[name](handle, *arguments)
        return int(handle[0])


def as_argument(value):
    if isinstance(value, np.ndarray):
        return value.ctypes.data
    if isinstance(value, Device):
        return value.address
    return CONSTANTS[value] if isinstance(value, str) else value


cuda = Library("libcuda.so.1", "cu")


@functools.cache
def stream():
    """All work goes here, so work in the null stream would race with it."""
    cuda.Init(0)
    cuda.CtxSetCurrent(cuda.make("DevicePrimaryCtxRetain", 0))
    return cuda.make("StreamCreate", 1)


class Device:
    """A copy of an array, with its first index running fastest unless the order is "C"."""

    def __init__(self, array, order="F", queue=None):
        self.order, self.stream = order, queue or stream()
        self.host = np.array(array, order=order)
        self.address = cuda.make("MemAlloc", self.host.nbytes + 16)
        self.set(self.host)

    def set(self, array):
        data = np.array(array, self.host.dtype, order=self.order)
        cuda.MemcpyHtoDAsync(self.address, data, data.nbytes, self.stream)

    def get(self):
        data = np.empty_like(self.host)
        cuda.MemcpyDtoHAsync(data, self.address, data.nbytes, self.stream)
        cuda.StreamSynchronize(self.stream)
        return data


def random(dtype, *shape):
    values = RANDOM.uniform(-1, 1, shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * RANDOM.uniform(-1, 1, shape)
    return narrow(values * 127 if np.dtype(dtype).kind == "i" else values, dtype)


def narrow(values, dtype):
    if dtype != BF16:
        return np.asarray(values).astype(dtype)
    return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16).view(BF16)


def wide(array):
    array = array.get() if isinstance(array, Device) else np.asarray(array)
    if array.dtype == BF16:
        array = (array["bits"].astype(np.uint32) << 16).view(np.float32)
    return array.astype(np.result_type(array.dtype, np.float64))


def scalar(dtype, value):
    return np.array(value if np.dtype(dtype).kind == "c" else np.real(value), dtype)


def real_type(dtype):
    return np.zeros(0, dtype).real.dtype


def operate(op, matrix):
    return {"N": matrix, "T": matrix.T, "C": matrix.conj().T}[op]


def handle_of(library, create="Create", set_stream="SetStream"):
    queue = stream()
    handle = library.make(create)
    library[set_stream](handle, queue)
    return handle


@contextlib.contextmanager
def standard_error():
    """Gives a list, which gets the lines that were written."""
    lines, saved = [], os.dup(2)
    with tempfile.TemporaryFile("w+") as file:
        os.dup2(file.fileno(), 2)
        try:
            yield lines
        finally:
            os.dup2(saved, 2)
            os.close(saved)
            file.seek(0)
            lines += file.read().splitlines()


class Test(unittest.TestCase):
    def close(self, actual, expected, dtype=None, roundings=30):
        """Within so many roundings of the largest element."""
        actual = actual.get() if isinstance(actual, Device) else np.asarray(actual)
        dtype = np.dtype(dtype or actual.dtype)
        epsilon = 2.0**-7 if dtype == BF16 else 0 if dtype.kind in "iu" else np.finfo(dtype).eps
        limit = epsilon * (roundings if dtype.itemsize > 2 else 1)
        limit *= max(1, np.abs(expected).max(initial=0))
        np.testing.assert_allclose(wide(actual), expected, rtol=0, atol=limit, equal_nan=False)

    @contextlib.contextmanager
    def fails(self, status, *words):
        """With that status, and one line that names the call and has those words."""
        with standard_error() as lines, self.assertRaises(StatusError) as caught:
            yield
        number, name = caught.exception.args
        self.assertEqual((number, len(lines)), (CONSTANTS[status], 1), lines)
        for word in (f"heddle: {name} failed ({status})", *words):
            self.assertIn(word, lines[0])
