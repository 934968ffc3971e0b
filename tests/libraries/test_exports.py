"""The tables in spec/libraries, against NVIDIA's headers and the files that were built."""

import ctypes
import re
import subprocess
from pathlib import Path

import numpy as np

from libraries import read_libraries
from support import (
    BUILD,
    CONSTANTS,
    INCLUDE,
    PROTOTYPES,
    Complex32,
    Complex64,
    Library,
    Test,
    UniqueId,
    c_type,
    parameter_types,
    standard_error,
)

LIBRARIES = read_libraries()
# CUDA 12's name for it.
PROTOTYPES["__cufftXtSetJITCallback_12_7"] = PROTOTYPES["cufftXtSetJITCallback"]
KINDS = {
    ctypes.c_void_p: {"ptr", "word"},
    ctypes.c_int64: {"i64", "word"},
    ctypes.c_int: {"i32", "u32"},
    ctypes.c_byte: {"i8"},
    ctypes.c_float: {"f32", "at_f32"},
    ctypes.c_double: {"f64", "at_f64"},
    Complex32: {"at_c32"},
    Complex64: {"at_c64"},
    UniqueId: {"id"},
}
DECLARED = [each for each in LIBRARIES if each.name != "nccl" or (INCLUDE / "nccl.h").exists()]


class Exports(Test):
    def test_parameters_are_as_declared(self):
        for call in (call for library in DECLARED for call in library.calls):
            with self.subTest(call.name):
                declared = parameter_types(call.name)
                self.assertEqual(len(declared), len(call.parameters))
                texts = PROTOTYPES[call.name].split(",")
                for own, theirs, text in zip(call.parameters, declared, texts, strict=False):
                    if "output" in own.role:
                        pointee = c_type(
                            text
                            if "[" in text and "*" in text
                            else re.sub(r"\*|\[]", " ", text, count=1)
                        )
                        self.assertIs(theirs, ctypes.c_void_p, text)
                        self.assertIn(own.kind, KINDS[pointee], text)
                    elif own.member is None and own.kind == "word":
                        self.assertNotIn(theirs, (ctypes.c_float, ctypes.c_double, UniqueId), text)
                    else:
                        self.assertIn(own.kind, KINDS[theirs], text)

    def test_statuses_are_as_declared(self):
        for library in DECLARED:
            self.assertEqual(library.statuses, {name: CONSTANTS[name] for name in library.statuses})

    def test_every_declared_name_is_exported_in_its_version(self):
        exported = set()
        for library in LIBRARIES:
            for file in library.files:
                command = [
                    "nm",
                    "--dynamic",
                    "--defined-only",
                    "--format=just-symbols",
                    BUILD / "lib" / file,
                ]
                symbols = subprocess.run(
                    command, capture_output=True, text=True, check=True
                ).stdout.split()
                version = "" if library.name == "nccl" else f"@@{file}"
                self.assertEqual(
                    set(symbols) - {file, file + version},
                    {name + version for name in library.exports},
                )
            exported.update(library.exports)
        ours = re.compile("|".join(library.name for library in LIBRARIES))
        self.assertEqual({name for name in PROTOTYPES if ours.match(name)} - exported, set())

    def test_absent_calls_name_themselves(self):
        for library in LIBRARIES:
            code = ctypes.CDLL(str(BUILD / "lib" / next(iter(library.files))))
            with standard_error() as lines:
                statuses = {getattr(code, name)() for name in library.absent * 2}
            self.assertLessEqual(statuses, {int(library.failures["not_supported"])})
            self.assertEqual([line.split()[1] for line in lines], library.absent)

    def test_versions(self):
        version = np.zeros(1, np.int32)
        Library("libcublas.so.12", "cublas").GetVersion(None, version)
        self.assertEqual(version // 10000, 12)
        Library("libcusolver.so.12", "cusolver").GetProperty("MAJOR_VERSION", version)
        self.assertEqual(version, 12)

    def test_the_page_is_current(self):
        page = Path(__file__).parents[2] / "docs/library-calls.md"
        self.assertEqual(page.read_text(), (BUILD / "generated/libraries" / page.name).read_text())
