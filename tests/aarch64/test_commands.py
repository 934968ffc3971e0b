"""`heddle` and its tools on Arm, with programs that link NVIDIA's runtime statically."""

import collections
import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

BUILD = Path(os.environ["HEDDLE_TEST_BUILD"])
EMULATOR = os.environ["HEDDLE_TEST_EMULATOR"].split()
# 3 * (0 + 1 + ... + 999) + 5 * 1000, and the runtime's major version.
WORKLOAD_OUTPUT = "total 1503500\nruntime 13\n"


def program(name, *words):
    """The emulator hands its environment on to the program, so it can be what `heddle` starts."""
    return ["--", *EMULATOR, BUILD / "test/programs" / name, *words]


def stack_of(profile, at):
    """The functions' names, the outermost first."""
    if at == -1:
        return []
    node = profile["nodes"][at]
    return [*stack_of(profile, node["parent"]), profile["functions"][node["function"]]["name"]]


class Commands(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.path = Path(folder.name) / "out"

    def heddle(self, *words, status=0):
        command = [*EMULATOR, BUILD / "bin/heddle", *words]
        result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result

    def test_run(self):
        self.assertEqual(self.heddle("run", *program("static13")).stdout, WORKLOAD_OUTPUT)

    def test_awkward_entry_points_are_redirected(self):
        result = self.heddle("run", *program("entry_points"))
        self.assertEqual(result.stdout, "1 2 3 4 2\n")
        self.assertRegex(result.stderr, "heddle: .*__cudaGetProcAddress")

    def test_an_instruction_set_of_x86_is_refused(self):
        result = self.heddle("run", "--isa", "avx2", *program("static13"), status=1)
        self.assertIn("use --isa host", result.stderr)

    def test_check(self):
        case = "read_after_write_between_warps"
        found = self.heddle("check", *program("bugs", case), status=1).stderr
        self.assertRegex(found, r"(?s)heddle: race: .*races\.cuh:\d+")
        self.assertIn(
            "checked 1 of 1", self.heddle("check", *program("bugs", "--fixed", case)).stderr
        )

    def test_trace_and_replay(self):
        result = self.heddle("trace", "--buffers", "-o", self.path, *program("static13"))
        self.assertEqual(result.stdout, WORKLOAD_OUTPUT)
        self.assertIn("No difference", self.heddle("replay", self.path).stdout)

    def test_profile(self):
        options = ["--sampler", "signal", "--regs", "x7,x28", "-o", self.path]
        self.heddle("profile", *options, *program("profiled", "registers", "host", "split"))
        profile = json.loads(self.path.read_text())
        stacks = [stack_of(profile, tally["node"]) for tally in profile["tallies"]]
        spend = "void spend<void (*)()>(double, void (*)())"
        self.assertIn(["main", spend, "host_middle", "host_six"], [stack[-4:] for stack in stacks])
        in_kernel = [stack for stack in stacks if stack[-1] == "split(unsigned int*, int)"]
        self.assertTrue(any("launch_split" in stack for stack in in_kernel), stacks)
        values = collections.Counter(
            tuple(capture["user"]["values"])
            for capture in profile["captures"]
            if stack_of(profile, capture["node"])[-1] == "hold_registers"
        )
        self.assertEqual(values.most_common(1)[0][0], ("0x77", "0x2828"))


if __name__ == "__main__":
    unittest.main()
