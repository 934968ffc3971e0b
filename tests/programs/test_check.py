"""`heddle check`, on the planted bugs in bugs/ and on the programs of other tests."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

from support import BUILD, NVCC, NVIDIA_LIB, Test, execute, heddle

SOURCES = Path(__file__).resolve().parent / "bugs"
CASE = re.compile(r"^CASE\((\w+)\)")
MARK = re.compile(r"// (?:BUG ([\w-]+)|AND)(?: in (\w+))?$")


@dataclass
class Bug:
    kind: str = ""
    places: set = field(default_factory=set)


def planted_bugs():
    bugs = {}
    for source in sorted(SOURCES.glob("*.cuh")):
        for number, line in enumerate(source.read_text().splitlines(), 1):
            if match := CASE.match(line):
                case = match[1]
            if match := MARK.search(line):
                bug = bugs.setdefault(match[2] or case, Bug())
                bug.kind = match[1] or bug.kind
                bug.places.add(f"{source.name}:{number}")
    return bugs


BUGS = planted_bugs()


def place(frame):
    return f"{Path(frame['file']).name}:{frame['line']}"


def kinds(report):
    return [finding["kind"] for finding in report["findings"]]


class CheckTest(Test):
    def check(self, *command, options=(), **variables):
        """The outcome, and the JSON report."""
        path = self.folder / "report.json"
        result = heddle("check", "--json", path, *options, "--", *command, **variables)
        self.assertTrue(path.exists(), result.stderr)
        return result, json.loads(path.read_text())

    def bugs(self, *arguments, options=()):
        return self.check("./bugs", *arguments, options=options)

    def only_finding(self, *arguments, options=()):
        result, report = self.bugs(*arguments, options=options)
        self.assertEqual(len(report["findings"]), 1, result.stderr)
        return report["findings"][0]


class PlantedBugs(CheckTest):
    def test_each_is_found_at_its_lines(self):
        self.assertGreaterEqual(len(BUGS), 60)
        for name, bug in BUGS.items():
            with self.subTest(name):
                options = ["--deadlock-seconds", 1, "--threads", 1]
                options += ["--checks", "all,nan"] if bug.kind == "nan" else []
                result, report = self.bugs(name, options=options)
                self.assertEqual(
                    (set(kinds(report)), result.returncode), ({bug.kind}, 1), result.stderr
                )
                places = set()
                for finding in report["findings"]:
                    actions = finding["actions"][:1] if bug.kind == "nan" else finding["actions"]
                    places |= {place(action["place"]) for action in actions}
                self.assertEqual(places, bug.places, result.stderr)

    def test_the_twins_are_clean(self):
        for options in (["--threads", 3], ["--checks", "all,nan", "--seed", 7]):
            with self.subTest(options=options):
                result, report = self.bugs("--fixed", options=options)
                self.assertEqual((kinds(report), result.stdout), ([], ""), result.stderr)
                self.assertEqual(result.returncode, 0)
                self.assertGreater(report["checked_launches"], 60)

    def test_a_wait_with_a_time_limit_is_no_deadlock(self):
        result, report = self.bugs("wait_with_a_time_limit", options=["--deadlock-seconds", 1])
        self.assertEqual((kinds(report), result.returncode), ([], 0), result.stderr)

    def test_other_ways_to_run_find_the_same(self):
        names = ["into_a_neighbour", "gathered_index", "shared_past_the_end", "local_past_the_end"]
        names += ["last_round_of_a_loop", "misaligned_vector", "one_byte_past_the_end"]
        others = ["lanes_of_a_warp", "sync_of_half_a_warp", "full_mask_in_a_branch"]
        for options, chosen in (
            (["--checks", "memory"], names),
            (["--mode", "thread"], names + others),
            (["--isa", "baseline"], names[:2] + others[:1]),
        ):
            with self.subTest(options=options):
                _, report = self.bugs(*chosen, options=options)
                self.assertEqual(kinds(report), [BUGS[name].kind for name in chosen])


class NoFalseReports(CheckTest):
    """The programs of tests/cases, which free nothing."""

    def check_every_case(self, name, *options):
        program = BUILD / "test/cases" / name
        options = [*options, "--devices", 2, "--threads", 3, "--checks", "no-leaks"]
        launches = 0
        for case in heddle("run", program).stdout.split():
            with self.subTest(case):
                result, report = self.check(program, case, options=options)
                self.assertEqual((kinds(report), result.stdout), ([], "ok\n"), result.stderr)
                launches += report["checked_launches"]
        self.assertGreater(launches, 20)

    def test_locks_tiles_and_the_rest_of_the_language(self):
        self.check_every_case("optimised")

    def test_cub_and_thrust(self):
        # CUB's merge reads one key past those that it has written.
        known = self.folder / "known.txt"
        known.write_text("uninitialized:DeviceMergeSort")
        self.check_every_case("algorithms", "--suppressions", known)


class Reports(CheckTest):
    def test_an_access_names_its_thread_and_its_allocation(self):
        finding = self.only_finding("write_past_the_end")
        action, memory = finding["actions"][0], finding["memory"]
        self.assertEqual((action["block"], action["thread"]), ([3, 0, 0], [232, 0, 0]))
        self.assertRegex(action["kernel"], r"^void kernel<.*write_past_the_end<true>")
        self.assertEqual(
            [Path(each["file"]).name for each in action["frames"]], ["memory.cuh", "bugs.cu"]
        )
        self.assertIn("at offset 4000 of a device allocation of 4000 bytes", finding["message"])
        self.assertEqual((memory["bytes"], finding["count"]), (4000, 1))
        self.assertIn("Buffer<int>::Buffer", memory["made"][0]["function"])
        self.assertEqual(memory["made"][-1]["function"], "main")
        self.assertIn("write_past_the_end<true>", action["host_frames"][0]["function"])

    def test_a_site_is_reported_once_with_a_count(self):
        # 64 bytes hold the words of 16 threads out of 64.
        self.assertEqual(self.only_finding("dynamic_shared_in_elements")["count"], 48)
        self.assertEqual(self.only_finding(*["dynamic_shared_in_elements"] * 3)["count"], 144)

    def test_freed_memory_says_where(self):
        self.assertIn(
            "use_after_free", self.only_finding("use_after_free")["memory"]["freed"][0]["function"]
        )

    def test_the_text_has_both_sides_of_a_race(self):
        result, _ = self.bugs("global_between_warps")
        self.assertRegex(result.stderr, r"heddle: race: nothing orders the accesses of two warps")
        self.assertRegex(
            result.stderr, r"write of 4 bytes by thread \(\d+,0,0\) of block \(0,0,0\)"
        )
        self.assertRegex(result.stderr, r"read of 4 bytes by thread \(\d+,0,0\) of block \(0,0,0\)")
        for each in BUGS["global_between_warps"].places:
            self.assertIn(each, result.stderr)
        self.assertTrue(result.stderr.endswith("check: 1 finding; checked 1 of 1 launch\n"))

    def test_without_line_info_and_with_debug_code(self):
        source = self.folder / "a {b} [c].cu"
        source.write_text(
            "__global__ void fill(int* p, int n) {\n"
            "  __shared__ int s[4];\n"
            "  int own[4];\n"
            "  own[n] = s[n] = p[n] = 1;\n"
            "  atomicAdd(p + n, 1);\n"
            "  atomicAdd(p - n, 1);\n"
            "}\n"
            "int main() { int* p; cudaMalloc(&p, 16); fill<<<1, 1>>>(p, 4); cudaFree(p); }\n"
        )
        plain, debug, sarif = (self.folder / name for name in ("plain", "debug", "out.sarif"))
        libraries = f"-L{NVIDIA_LIB[13]}"
        for program, flag in ((plain, "-O0"), (debug, "-G")):
            self.assertEqual(execute(NVCC, libraries, flag, source, "-o", program).returncode, 0)
        _, report = self.check(plain)
        action = report["findings"][0]["actions"][0]
        self.assertEqual((action["kernel"], action["place"]["file"]), ("fill(int*, int)", "PTX"))

        self.check(debug)  # the next run takes its code from the cache
        _, report = self.check(debug, options=["--sarif", sarif])
        # -G leaves the toolkit's functions as calls.
        lines = {place(finding["actions"][0]["place"]) for finding in report["findings"]}
        self.assertEqual(lines, {f"{source.name}:{line}" for line in (4, 5, 6)})
        self.assertEqual(set(kinds(report)), {"out-of-bounds"})
        log = json.loads(sarif.read_text())
        (run,) = log["runs"]
        result = run["results"][0]
        self.assertEqual(log["version"], "2.1.0")
        self.assertEqual(
            run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"], result["ruleId"]
        )
        location = result["locations"][0]["physicalLocation"]
        self.assertEqual(location["artifactLocation"]["uri"], source.as_uri())
        self.assertEqual(location["region"], {"startLine": 4})
        self.assertIn(r"a {{b}} \[c\].cu:4", result["message"]["text"])

    def test_the_json_keeps_the_fields_of_its_version(self):
        def shape(value):
            if isinstance(value, dict):
                return {key: shape(each) for key, each in value.items()}
            return [shape(each) for each in value[:1]] if isinstance(value, list) else type(value)

        stored = json.loads((SOURCES / "report_version_1.json").read_text())
        _, report = self.bugs("use_after_free")
        self.assertEqual((report["version"], shape(report)), (stored["version"], shape(stored)))

    def test_all_processes_count_and_a_crash_loses_nothing(self):
        script = "./bugs double_free; ./bugs double_free leak; kill -SEGV $$"
        result, report = self.check("sh", "-c", script, options=["--error-exitcode", 0])
        counts = [(finding["kind"], finding["count"]) for finding in report["findings"]]
        self.assertEqual(counts, [("double-free", 2), ("leak", 1)])
        self.assertEqual((report["processes"], result.returncode), (2, 139))

    def test_the_variable_alone_prints_findings_as_they_come(self):
        result = heddle("run", "./bugs", "write_past_the_end", HEDDLE_CHECK="memory")
        self.assertIn("heddle: out-of-bounds: write of 4 bytes", result.stderr)


class Options(CheckTest):
    def test_the_exit_status(self):
        self.assertEqual(self.bugs("leak", options=["--error-exitcode", 42])[0].returncode, 42)
        result = heddle("check", "sh", "-c", "exit 7")
        self.assertEqual(result.returncode, 7)
        self.assert_one_line(result, "nothing was checked")
        self.assertEqual(heddle("check", "./no-such-program").returncode, 127)

    def test_checks_are_chosen(self):
        cases = [
            "leak",
            "unwritten_shared",
            "lanes_of_a_warp",
            "masks_that_disagree",
            "double_free",
        ]
        for checks, expected in (
            ("init", ["uninitialized"]),
            ("races,leaks", ["race", "leak"]),
            ("sync,memory", ["warp-mask", "double-free"]),
            ("no-leaks,no-races", ["uninitialized", "warp-mask", "double-free"]),
        ):
            with self.subTest(checks):
                self.assertEqual(
                    kinds(self.bugs(*cases, options=["--checks", checks])[1]), expected
                )
        _, report = self.bugs("--fixed", "two_blocks_write", options=["--checks", "same-value"])
        self.assertEqual(kinds(report), ["race"])

    def test_kernels_are_chosen(self):
        cases = ["write_past_the_end", "misaligned_word"]
        for options, expected in (
            (["--kernel", "nothing|misaligned*<true>"], ["misaligned"]),
            (["--skip-kernel", "misaligned"], ["out-of-bounds"]),
        ):
            _, report = self.bugs(*cases, options=options)
            self.assertEqual((kinds(report), report["checked_launches"]), (expected, 1))

    def test_launches_that_are_not_checked_cause_no_reports(self):
        thrice = ["write_past_the_end"] * 3
        self.assertEqual(self.only_finding(*thrice, options=["--launch-count", 2])["count"], 2)
        # In each, the first kernel writes or allocates what the second uses.
        cases = ["--fixed", "last_element_not_written", "heap_double_free"]
        result, report = self.bugs(*cases, options=["--skip-kernel", "#1}"])
        self.assertEqual((kinds(report), report["checked_launches"]), ([], 2), result.stderr)

    def test_a_seed_changes_the_order_repeatably(self):
        def first_race(seed):
            options = ["--threads", 1] if seed is None else ["--seed", seed]
            finding = self.only_finding("two_blocks_write", options=options)
            return str([(action["block"], action["thread"]) for action in finding["actions"]])

        orders = [first_race(seed) for seed in range(4)]
        self.assertGreater(len(set(orders)), 1)
        self.assertEqual([first_race(seed) for seed in range(4)], orders)
        self.assertNotEqual(first_race(2**32 - 1), first_race(None))

    def test_findings_that_cannot_be_stored_fail_the_check(self):
        script = "trap '' XFSZ; ulimit -f 0; exec ./bugs write_past_the_end"
        result = heddle("check", "--cache", "off", "sh", "-c", script)
        self.assertEqual(result.returncode, 125, result.stderr)
        self.assertIn("out-of-bounds", result.stderr)
        self.assertIn("not whole", result.stderr)

    def test_suppressions(self):
        (line,) = BUGS["write_past_the_end"].places
        path = self.folder / "known.txt"
        for text, left in (
            (f"out-of-bounds:{line}\n", ["leak"]),
            (f"out-of-bounds:{line[:-1]}\nrace:{line}\n", ["out-of-bounds", "leak"]),
            ("\ufeff# known\r\n\r\n * : kernel<*write_past \r\nleak:main", []),
        ):
            with self.subTest(text):
                path.write_bytes(text.encode())
                result, report = self.bugs(
                    "write_past_the_end", "leak", options=["--suppressions", path]
                )
                self.assertEqual((kinds(report), report["suppressed"]), (left, 2 - len(left)))
                self.assertEqual(result.returncode, 1 if left else 0)

    def test_a_remote_device_is_refused(self):
        result = heddle("check", "echo", "ran", HEDDLE_REMOTE="localhost:1")
        self.assertEqual((result.returncode, result.stdout), (2, ""))
        self.assert_one_line(result, "HEDDLE_REMOTE")

    def test_bad_options_are_refused_before_the_program_runs(self):
        path = self.folder / "known.txt"
        path.write_text("# fine\nraces:x\n")
        for options, words in (
            (["--checks", "memroy"], "memroy"),
            (["--seed", "x"], "--seed"),
            (["--error-exitcode", "256"], "from 0 to 255"),
            (["--suppressions", path], "known.txt:2"),
            (["--suppressions", self.folder / "none"], "none"),
            (["--suppressions", path, "--json", path], "would overwrite"),
            (["--sarif", self.folder / "no/folder"], "cannot write"),
        ):
            with self.subTest(words):
                result = heddle("check", *options, "echo", "ran")
                self.assertEqual((result.returncode, result.stdout), (2, ""))
                self.assert_one_line(result, words)
