"""`pytest --heddle` and `--heddle-check`."""

import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

SUITE = Path(__file__).resolve().parent / "suite"
FAULT = "work on the device failed with CUDA_ERROR_ILLEGAL_ADDRESS"


def overrun(count, more=""):
    return rf"(?s){more}.*out-of-bounds: .* {count} bytes.*kernel store"


# The element of the JUnit file, and what its text must hold. The other tests pass.
CHECKED = {
    "test_overrun": ("failure", overrun(100)),
    "test_same_site_again": ("failure", overrun(104)),
    "test_never_waits": ("failure", overrun(108)),
    "test_fails_by_itself_too": ("failure", overrun(112, "its own")),
    "test_skips_afterwards": ("failure", overrun(116)),
    "test_known": ("skipped", ""),
    "test_setup": ("error", overrun(128)),
    "test_teardown": ("error", overrun(132)),
    "test_race_with_fixture": ("failure", "stream-race"),
    "test_child": ("failure", overrun(136)),
    "test_server[a]": ("failure", overrun(140)),
    "test_server[c]": ("failure", overrun(140)),
    "test_fault": ("failure", FAULT),
    "test_fault_in_the_runtime": ("failure", FAULT),
    "test_changes_its_surroundings": ("failure", overrun(144)),
    "test_unittest": ("failure", overrun(148)),
}


class Plugin(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def pytest(self, *words, status=1, launcher=(), **variables):
        self.report = self.folder / "report.xml"
        result = subprocess.run(
            [*launcher, sys.executable, "-m", "pytest", "-p", "heddle.pytest_plugin", "-c/dev/null"]
            + ["-pno:cacheprovider", f"--junitxml={self.report}", *map(str, words)],
            cwd=self.folder,
            env={**os.environ, "TMPDIR": str(self.folder), **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
        )
        self.assertEqual(result.returncode, status, result.stdout)
        self.assertEqual(list(self.folder.glob("heddle-check-*")), [])
        return result.stdout

    def file(self, text):
        path = self.folder / "test_it.py"
        path.write_text(text)
        return path

    def assert_outcomes(self, expected, count):
        cases = list(ElementTree.parse(self.report).iter("testcase"))
        self.assertEqual(len(cases), count)
        found = {case.get("name"): case[0] for case in cases if len(case)}
        tags = {name: element.tag for name, element in found.items()}
        self.assertEqual(tags, {name: tag for name, (tag, _) in expected.items()})
        for name, (_, pattern) in expected.items():
            text = found[name].text or ""
            self.assertTrue(re.search(pattern, text), f"{name}: {text}")
            self.assertLessEqual(text.count("out-of-bounds"), 1, text)

    def test_each_finding_fails_its_own_test(self):
        counts = set()
        for options in (), ("-n2",):
            with self.subTest(options):
                output = self.pytest("--heddle-check", *options, SUITE / "findings.py")
                self.assert_outcomes(CHECKED, 21)
                self.assertNotRegex(output, "PyEval|libffi")
                counts.add(re.search(r"heddle: checked (\d+) launches", output)[1])
        self.assertEqual(counts, {"22"})

    def test_without_the_checker_only_faults_count(self):
        self.pytest("--heddle", SUITE / "findings.py", "-k", "fault or clean or race")
        self.assert_outcomes({k: v for k, v in CHECKED.items() if "fault" in k}, 5)

    def test_does_nothing_unasked(self):
        code = "def test(): assert 'libheddle' not in open('/proc/self/maps').read()"
        self.assertNotIn("heddle:", self.pytest(self.file(code), status=0))

    def test_under_the_launcher_with_suppressions(self):
        (self.folder / "known").write_text("out-of-bounds:store\n")
        self.pytest(
            "--heddle-check",
            SUITE / "findings.py",
            "-ksurroundings or race",
            launcher=[sys.executable, "-m", "heddle", "run"],
            HEDDLE_CHECK_SUPPRESSIONS="known",
        )
        self.assert_outcomes({"test_race_with_fixture": CHECKED["test_race_with_fixture"]}, 2)

    def test_findings_outside_tests(self):
        output = self.pytest("--heddle-check", self.file("import gpu\ngpu.overrun(8)"), status=2)
        self.assertRegex(output, overrun(8, "ERROR collecting"))
        (self.folder / "conftest.py").write_text(
            "import gpu\ndef pytest_sessionfinish(): gpu.overrun(12)"
        )
        output = self.pytest("--heddle-check", self.file("def test(): pass"))
        self.assertRegex(output, overrun(12, "after the last test"))

    def test_work_that_does_not_end(self):
        file = self.file(
            "import ctypes, gpu\n"
            "flag = gpu.made(gpu.cuda.cuMemAllocHost_v2, ctypes.c_size_t(4)).value\n"
            "word = ctypes.c_uint.from_address(flag)\n"
            "def test_leaves(): word.value = 0; gpu.launch(flag, kernel=b'spin')\n"
            "def test_next(): pass\n"
            "def test_ends(): word.value = 1; assert gpu.works()\n"
        )
        self.pytest("--heddle", "--heddle-wait=0.2", file)
        self.assert_outcomes({"test_leaves": ("failure", "still running after 0.2 s")}, 3)
        self.pytest("--heddle", "--heddle-wait=0", file, status=0)

    def test_reports_that_would_lack_the_findings_are_refused(self):
        for variable in "HEDDLE_CHECK_JSON", "HEDDLE_CHECK_SARIF":
            output = self.pytest("--heddle-check", status=4, **{variable: "findings"})
            self.assertIn("heddle check --sarif", output)
        launcher = [sys.executable, "-m", "heddle", "check", "--checks=no-leaks", "--json=findings"]
        file = self.file("import gpu\ndef test(): gpu.overrun(8)")
        self.pytest("--heddle-check", file, launcher=launcher, status=4)
        self.pytest("--heddle", file, launcher=launcher)
        self.assertIn("out-of-bounds", (self.folder / "findings").read_text())

    def test_bad_settings(self):
        for variable, part in ("HEDDLE_CHECK", "use all"), ("HEDDLE_CHECK_SUPPRESSIONS", "absent"):
            self.assertIn(part, self.pytest("--heddle-check", status=4, **{variable: "absent"}))
