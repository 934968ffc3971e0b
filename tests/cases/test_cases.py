"""Runs each case of the programs that CMakeLists.txt builds, as a subtest of the case's name."""

import os
import subprocess
import unittest
from pathlib import Path

BUILD = Path(os.environ["HEDDLE_TEST_BUILD"])


def run(
    program: str, *arguments: str, options: str = "", tool: str = "run"
) -> subprocess.CompletedProcess[str]:
    command = [BUILD / "bin/heddle", tool, *options.split(), BUILD / "test/cases" / program]
    return subprocess.run(
        [*command, *arguments], capture_output=True, text=True, timeout=120, check=False
    )


class Cases(unittest.TestCase):
    def check_every_case(self, program: str, one_of_them: str) -> None:
        cases = run(program).stdout.split()
        self.assertIn(one_of_them, cases)
        for case in cases:
            for mode in ("warp", "thread"):
                for threads in (1, 3):
                    with self.subTest(case, mode=mode, threads=threads):
                        options = f"--devices 2 --mode {mode} --threads {threads}"
                        result = run(program, case, options=options)
                        self.assertEqual((result.stdout, result.stderr), ("ok\n", ""))

    def test_optimised(self) -> None:
        self.check_every_case("optimised", "grid_sync")

    def test_debug_and_relocatable(self) -> None:
        self.check_every_case("debug", "dynamic_parallelism")

    def test_cub_and_thrust(self) -> None:
        self.check_every_case("algorithms", "sort")

    def test_waiting_between_warps_and_blocks_stays_in_vectors(self) -> None:
        for case in ("producer_in_another_warp", "blocks_wait_for_earlier_ones", "grid_sync"):
            with self.subTest(case):
                log = run("optimised", case, options="--log info --cache off").stderr
                self.assertIn("warps run as vectors", log)

    def test_a_race_that_a_gpus_timing_hides_stays_hidden_from_all_but_check(self) -> None:
        for case in ("totals", "tiles"):
            with self.subTest(case):
                self.assertEqual(run("timing", case).stdout, "ok\n")
                unpaced = run("timing", case, options="--skip-passes pace-gangs")
                self.assertNotEqual(unpaced.returncode, 0)
                self.assertIn("race", run("timing", case, tool="check").stderr)

    def test_arch_chooses_the_capability_and_the_ptx(self) -> None:
        for arch, ptx in (("5.2", 800), ("8.0", 800), ("8.6", 860), ("8.9", 860)):
            result = run("two_targets", "versions", options=f"--arch {arch}")
            self.assertEqual(result.stdout, f"{arch} {ptx}\nok\n")
        self.assertEqual(run("two_targets", "versions", options="--arch 9.0").returncode, 2)

    def test_newer_ptx_runs_unless_a_kernel_needs_its_instructions(self) -> None:
        self.assertEqual(run("newer_target", "versions").stdout, "8.0 900\nok\n")
        for case, instruction in (
            ("cluster", "barrier.cluster.arrive"),
            ("bulk", "cp.async.bulk"),
            ("wgmma", "wgmma.fence"),
            ("older", "does no work in the PTX for sm_90"),
            ("complains", "does no work in the PTX for sm_90"),
        ):
            with self.subTest(case):
                result = run("newer_target", case)
                self.assertEqual(result.stdout, "cudaErrorNotSupported\nok\n")
                self.assertEqual(len(result.stderr.splitlines()), 1, result.stderr)
                self.assertIn(instruction, result.stderr)

    def test_a_kernel_that_is_meant_to_be_empty_can_be_let_run(self) -> None:
        self.assertIn("--empty-kernels run", run("newer_target", "older").stderr)
        for case, printed in (("older", ""), ("complains", "built for 900\n" * 128)):
            result = run("newer_target", case, options="--empty-kernels run")
            self.assertEqual((result.stdout, result.stderr), (f"cudaSuccess\n{printed}ok\n", ""))
