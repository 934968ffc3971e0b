"""The device in the program's process, which only a build with an LLVM has."""

import math
import random
import shutil
import struct
import unittest
import zipfile
from fractions import Fraction

from support import INSTALLED, PREFIX, ROOT, TOTAL, ZIP, AnyDevice, compile_kernels, windows

with zipfile.ZipFile(ZIP) as archive:
    HAS_DEVICE = "heddle/heddle-device.dll" in archive.namelist()
KERNELS = ROOT / "device.ptx"
WAYS = [[], ["--isa", "baseline"], ["--mode", "thread"]]


def descend(value, depth):
    result = value + depth
    for each in reversed(range(value, value + depth)):
        result = (result * 3 % 2**64) ^ each
    return result


def toward(exact, end):
    nearest = float(exact)
    is_short = exact < nearest if end < 0 else exact > nearest
    return math.nextafter(nearest, end) if is_short else nearest


def recast(values, old, new):
    return list(struct.unpack(f"{len(values)}{new}", struct.pack(f"{len(values)}{old}", *values)))


@unittest.skipUnless(HAS_DEVICE, "the build was given no LLVM_DIR")
class OwnDevice(AnyDevice, unittest.TestCase):
    bad_copy = "not in any CUDA allocation"

    @classmethod
    def setUpClass(cls):
        compile_kernels("device_kernels.cu", "ptx", KERNELS)

    def device_options(self):
        return []

    def device_variables(self):
        return {}

    def device(self, case, *options, **variables):
        return self.heddle("run", *options, "device", case, KERNELS=windows(KERNELS), **variables)

    def serve(self, launches, *options):
        """Each launch is a kernel, its blocks, its threads, n and the words."""
        lines = [" ".join(map(str, [*head, len(words), *words])) for *head, words in launches]
        return self.device("serve", *options, stdin="\n".join(lines))

    def assert_gives(self, cases, *options):
        expected = "".join("".join(f"{word} " for word in words) + "\n" for _, words in cases)
        self.assert_prints(self.serve([launch for launch, _ in cases], *options), expected)

    def test_barriers_locks_calls_matrices_and_the_heap(self):
        deep = [descend(thread, 500) for thread in range(64)]
        matrix = [index * 7 % 11 for index in range(256)]
        square = [
            sum(matrix[16 * row + k] * matrix[16 * k + column] for k in range(16))
            for row in range(16)
            for column in range(16)
        ]
        cases = [
            (("sum", 4, 256, 1024, [*range(1024), 0]), [*range(1024), sum(range(1024))]),
            (("lock", 3, 64, 0, [0, 0]), [0, sum(range(192))]),
            (("recurse", 1, 64, 500, [0] * 64), deep),
            (("meet_and_recurse", 5, 64, 500, [0] * 65), [*deep, 320]),
            (("multiplies", 1, 32, 0, matrix), square),
            (("allocates", 1, 40, 10, [0] * 40), [45 * thread for thread in range(40)]),
        ]
        for way in WAYS:
            with self.subTest(way):
                self.assert_gives(cases, *way)

    def test_arithmetic_is_exact_whatever_the_program_has_set(self):
        chance = random.Random(1)
        rows = [(k / 2, 3.0, 0.1) for k in range(-7, 8, 2)]
        for _ in range(56):
            a, b = chance.uniform(-8, 8), chance.uniform(1, 2)
            rows.append((a, b, -a * b * chance.choice([1, 1.001, 1e-17])))
        words = recast([value for row in rows for value in (*row, *[0] * 7)], "d", "Q")
        for way in WAYS:
            result = self.serve([("computes", 1, len(rows), 0, words)], *way)
            values = recast([int(word) for word in result.stdout.split()], "Q", "d")
            self.assertEqual(len(values), len(words), result.stderr)
            for index, (a, b, c) in enumerate(rows):
                *exact, sine, power = values[10 * index + 3 : 10 * index + 10]
                fused, quotient = Fraction(a) * Fraction(b) + Fraction(c), Fraction(a) / Fraction(b)
                directed = [toward(fused, -math.inf), toward(quotient, math.inf)]
                self.assertEqual(exact, [float(fused), *directed, round(a), a * 2.0**-1060], way)
                self.assertLessEqual(abs(sine - math.sin(a)), 3 * math.ulp(math.sin(a)))
                self.assertAlmostEqual(power / math.exp(a), 1, delta=2e-6)

    def test_faults_are_sticky_and_a_new_context_works(self):
        zeros = [0] * 96
        rows = [
            (("wild", 8, 32, 40, []), 700, "not mapped"),
            (("wild", 8, 32, 54, []), 700, "not mapped"),
            (("wild_text", 1, 1, 16, []), 700, "address 0x10"),
            (("traps", 8, 32, 0, []), 719, "trap"),
            (("asserts", 1, 32, 5, []), 710, "thread: [5,0,0]"),
            (("recurse", 1, 32, 10**9, []), 714, "cudaLimitStackSize"),
            *2 * [(("plunges", 1, 32, 10**9, zeros), 714, "overflowed its stack")],
            *2 * [(("polls_and_plunges", 1, 32, 10**9, zeros), 714, "overflowed its stack")],
        ]
        after = [(name, 1, 32, 1000, zeros) for name in ("plunges", "polls_and_plunges")]
        result = self.serve([*(launch for launch, _, _ in rows), *after], "--threads=1")
        *errors, first, second = result.stdout.splitlines()
        self.assertEqual(errors, [f"error {code} {code}" for _, code, _ in rows], result.stderr)
        self.assertEqual([first, second], 2 * [64 * "0 " + 32 * "1 "], result.stderr)
        self.assertEqual(result.stderr.count("overflowed its stack"), 4)
        for _, _, part in rows:
            self.assertIn(part, result.stderr)

    def test_a_fault_of_the_programs_own_reaches_its_handler(self):
        self.assertEqual(self.device("fault_on_the_host").stdout, "kernel 700\nhost 0xc0000005\n")

    def test_printf(self):
        line = f"-3 {2**40} 0xff  2.50 1.000000e+10 1e-05 text c|\n"
        self.assert_prints(self.serve([("prints", 1, 2, 3, [])]), 2 * line + "\n")

    def test_a_program_may_exit_while_kernels_run(self):
        result = self.device("exit_while_busy")
        self.assertEqual((result.stdout, result.stderr, result.returncode), ("spinning\n", "", 7))

    def test_kernels_are_kept_on_disk(self):
        def run(*options):
            result = self.on_device("--log=info", *options, "imports", "driver")
            self.assertEqual(result.stdout, f"driver 13000\ntotal {TOTAL}\n")
            return result.stderr

        self.assertIn("compiled", run("--cache-dir", windows(self.trace)))
        self.assertIn("found in the cache", run("--cache-dir", windows(self.trace)))
        (entry,) = (each for each in self.trace.rglob("*") if each.is_file())
        entry.write_bytes(entry.read_bytes()[:-1])
        self.assertIn("compiled", run("--cache-dir", windows(self.trace)))
        self.assertIn("found in the cache", run("--cache-dir", windows(self.trace)))
        run()
        self.assertTrue(any(PREFIX.glob("drive_c/caches/heddle/*/*.kernel")))
        self.assertIn("compiled", run("--cache=off"))

    def test_the_options_reach_the_device(self):
        options = ["--devices=3", "--threads=5", "--arch=8.6"]
        self.assert_prints(self.device("describe", *options), "3 devices, 5 processors, minor 6\n")
        result = self.device("describe", *options, CUDA_VISIBLE_DEVICES="2,0")
        self.assert_prints(result, "2 devices, 5 processors, minor 6\n")
        self.assert_fails(self.device("describe", "--threads=0"), 2, "--threads")

    def test_export_tables_are_answered_but_for_authenticity(self):
        result = self.device("export_tables")
        self.assertEqual(result.stdout, "801\n")
        self.assert_fails(result, 0, "-cudart shared")

    def test_managed_variables_serve_one_context(self):
        result = self.device("managed_variable")
        self.assertEqual(result.stdout, "counter 65\nsecond context 801\n")
        self.assert_fails(result, 0, "cudaMallocManaged")

    def test_what_only_linux_has_is_refused(self):
        result = self.device("sharing")
        self.assertEqual(result.stdout, "0 0 801 801 801\n")
        self.assertEqual(result.stderr.count("on Windows"), 3)
        for variable in "HEDDLE_CHECK", "HEDDLE_GDB", "HEDDLE_JITDUMP":
            result = self.device("describe", **{variable: "on"})
            self.assert_fails(result, 1, "NOT_SUPPORTED", f"{variable} works only on Linux")

    def test_a_missing_compiler_is_named(self):
        compiler = shutil.ignore_patterns("heddle-jit.dll")
        self.launcher = shutil.copytree(INSTALLED, self.trace, ignore=compiler) / "heddle.exe"
        self.assert_fails(self.on_device("imports", "driver"), 1, "heddle-jit.dll")
