"""`cmake --install`, and what a command keeps when its program cannot start."""

import os
import shutil

from support import BUILD, PROGRAMS, SOURCE, Test, execute, heddle, workload_output


class Install(Test):
    def test_a_lib_that_others_use_is_left_alone(self):
        prefix = self.folder / "an [odd] environment"
        (prefix / "lib").mkdir(parents=True)
        (prefix / "lib/libcudart.so.13").write_text("NVIDIA's")
        staged = self.folder / "stage/usr/local"
        for root, given, variables in [
            (prefix, prefix, {}),
            (staged, "/usr/local/", {"DESTDIR": self.folder / "stage"}),
        ]:
            with self.subTest(given):
                result = execute("cmake", "--install", BUILD, "--prefix", given, **variables)
                self.assertEqual(result.returncode, 0, result.stderr)
                self.assertEqual(set(os.listdir(root / "lib")) - {"libcudart.so.13"}, {"heddle"})
                result = execute(root / "bin/heddle", "run", "./static13")
                self.assert_prints(result, workload_output(13))
        self.assertEqual((prefix / "lib/libcudart.so.13").read_text(), "NVIDIA's")

    def test_pip_names_the_packages_that_are_missing(self):
        if not shutil.which("apt-get"):
            self.skipTest("no apt-get")
        query = self.folder / "dpkg-query"
        query.write_text('#!/bin/sh\ncase "$*" in *llvm*|*cmake) ;; *) echo installed ;; esac\n')
        query.chmod(0o755)
        path = f"{self.folder}:{os.environ['PATH']}"
        result = execute("cmake", "-S", SOURCE, "-B", self.folder / "b", "-DSKBUILD=2", PATH=path)
        self.assertEqual(result.returncode, 1)
        self.assertIn("sudo apt-get install llvm-19-dev\n", result.stderr)


class Outputs(Test):
    def failures(self):
        """Programs that cannot start: the system refuses two, and the loader the third."""
        lacking = self.folder / "lacking"
        lacking.write_bytes((PROGRAMS / "opener").read_bytes().replace(b"libc.so.6", b"libX.so.6"))
        lacking.chmod(0o755)
        return [("./absent", 127), ("./faults.fatbin", 126), (lacking, 127)]

    def test_trace_is_kept(self):
        trace = self.folder / "trace"
        heddle("trace", "-o", trace, "./static13")
        before = heddle("show", trace).stdout
        self.assertIn("sum_of_triples", before)
        *refused, (lacking, _) = self.failures()
        for program, status in refused:
            self.assertEqual(heddle("trace", "--force", "-o", trace, program).returncode, status)
            self.assert_prints(heddle("show", trace), before)
        for _ in range(2):
            self.assertEqual(heddle("trace", "--force", "-o", trace, lacking).returncode, 127)
            self.assertIn(f"kept in {trace}/replaced-trace", heddle("show", trace).stderr)
            kept = heddle("show", trace / "replaced-trace").stdout
            self.assertEqual(kept.replace("/replaced-trace", ""), before)
        heddle("trace", "--force", "-o", trace, "./traced", "prints")
        self.assertEqual(len(os.listdir(trace)), 2)
        self.assertNotIn("sum_of_triples", heddle("show", trace).stdout)

    def test_reports_are_kept(self):
        report = self.folder / "report"
        report.write_text("earlier")
        for words in ["check", "--json"], ["check", "--sarif"], ["profile", "-o"]:
            for program, status in self.failures():
                with self.subTest(words=words, program=program):
                    self.assertEqual(heddle(*words, report, program).returncode, status)
                    self.assertEqual(report.read_text(), "earlier")
