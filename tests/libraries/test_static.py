"""Libraries that are linked statically. NVIDIA's archives are too large to fetch for a test, so a
few lines of C stand in for them. As a program, this file calls such a copy."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from test_random import generator

from support import BUILD, Device, Library, StatusError, Test

HEDDLE = BUILD / "bin/heddle"
# Each function is shorter than the patch.
SOURCE = """
int cufftGetVersion(void) { return 99; }
int curandGenerateNormalDouble(void) { return 99; }
void __cudaRegisterFatBinary(void);
void MARK(void) { __cudaRegisterFatBinary(); }
"""


def call(folder):
    numbers = Device(np.zeros(2))
    try:
        # The first call loads Heddle's library, and must keep its floating-point arguments.
        copy = Library("copy.so", "curand", folder)
        copy.GenerateNormalDouble(generator("PSEUDO_DEFAULT"), numbers, 2, 7.5, 1e-300)
        print(*numbers.get(), Library("copy.so", "cufft", folder).make("GetVersion") // 1000)
    except StatusError as error:
        print(error.args[0])


class StaticLibraries(Test):
    def outcome(self, mark, runtime, *flags):
        """What the calls give, the messages, and what `heddle inspect` says."""
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder) / "copy.so"
            command = ["cc", "-O2", "-shared", "-fPIC", "-falign-functions=16", *flags, "-o", copy]
            command += [
                f"-DMARK={mark}",
                "-xc",
                "-",
                "-xnone",
                BUILD / f"lib/libcudart.so.{runtime}",
            ]
            subprocess.run(command, input=SOURCE, text=True, check=True)
            run, inspect = (
                subprocess.run([HEDDLE, *words], capture_output=True, text=True, check=True)
                for words in (["run", sys.executable, "-B", __file__, folder], ["inspect", copy])
            )
        return run.stdout.strip(), run.stderr, inspect.stdout

    def test_calls_go_to_the_version_of_the_runtime(self):
        for runtime, version in ((13, 12), (12, 11)):
            results, messages, inspected = self.outcome("culibosInit", runtime)
            self.assertEqual((results, messages), (f"7.5 7.5 {version}", ""))
            self.assertIn(f"libcufft.so.{version}: linked in", inspected)

    def test_a_wrapper_is_left_alone(self):
        results, messages, inspected = self.outcome("wrapper", 13)
        self.assertEqual((results, messages), ("99", ""))
        self.assertNotIn("linked in", inspected)

    def test_functions_that_cannot_be_patched(self):
        results, messages, _ = self.outcome("culibosInit", 13, "-falign-functions=1")
        self.assertEqual(results, "99")
        self.assertRegex(messages, "static copy of libcurand.*too short.*link that library dynam")


if __name__ == "__main__":
    call(sys.argv[1])
