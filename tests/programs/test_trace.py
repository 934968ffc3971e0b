"""heddle trace, show and replay."""

import json
import os
import random
import shutil
import struct

from support import BUILD, HEDDLE, PROGRAMS, SOURCE, Test, execute, heddle

OTHER = PROGRAMS / "libother_driver.so"
STORED = SOURCE / "tests/trace/stored"
INTERFACE = "6BD5FB6C-5BF4-E74A-8987-D93912FD9DF9"
SIZED, ENDED = "73697A65-6420-7461-626C-650000000000", "656E6465-6420-7461-626C-650000000000"


class TraceTest(Test):
    def trace(self, *words, options=("--buffers",), **variables):
        self.dir = self.folder / "trace"
        return heddle("trace", "--force", "-o", self.dir, *options, "--", *words, **variables)

    def processes(self, *options):
        shown = heddle("show", self.dir, "--json", *options)
        self.assertEqual((shown.stderr, shown.returncode), ("", 0))
        return json.loads(shown.stdout)["processes"]

    def calls(self, name="", *options):
        (process,) = self.processes(*options)
        return [call for call in process["calls"] if call["name"].startswith(name)]

    def assert_agrees(self, *options, text="No difference", status=0):
        replayed = heddle("replay", self.dir, *options)
        self.assertEqual(replayed.returncode, status, replayed.stdout + replayed.stderr)
        self.assertIn(text, replayed.stdout)


class Recording(TraceTest):
    def test_parameters_of_a_kernel_that_an_answer_is_the_first_to_name(self):
        two = struct.unpack("I", struct.pack("f", 2))[0]
        for options in (), ("--buffers",):
            self.trace("./traced", "captured_node_is_edited", options=options)
            (asked,) = self.calls("cuGraphKernelNodeGetParams")
            self.assertEqual(int(asked["results"]["params"]["kernelParams"][1], 16), two)

    def test_calls_of_both_apis_with_their_arguments(self):
        self.assert_prints(self.trace("./traced", "three_launches", options=()), "ok\n")
        (malloc,), (inner,) = self.calls("cudaMalloc"), self.calls("cuMemAlloc")
        self.assertEqual((malloc["arguments"], malloc["result"]), ({"bytes": 128}, "cudaSuccess"))
        self.assertEqual((malloc["depth"], inner["depth"]), (0, 1))
        self.assertEqual(malloc["results"]["address"], inner["results"]["dptr"])
        self.assertLessEqual(malloc["start_ns"], inner["start_ns"])
        self.assertGreaterEqual(malloc["duration_ns"], inner["duration_ns"])
        self.assertEqual(self.calls("cudaMemcpy")[0]["arguments"]["kind"], "cudaMemcpyHostToDevice")
        launches = self.calls("cuLaunchKernel")
        self.assertEqual([call["launch"] for call in launches], [1, 2, 3])
        self.assertEqual(launches[1]["kernel"], "scale(float*, float)")
        three = "0x40400000"
        self.assertEqual(
            launches[1]["arguments"]["kernel_params"], [inner["results"]["dptr"], three]
        )

        text = heddle("show", self.dir).stdout
        self.assertRegex(text, r"cudaMalloc\(bytes=128\) = cudaSuccess -> address=0x")
        self.assertLess(text.index("cudaMalloc("), text.index("  cuMemAlloc_v2("))
        self.assertRegex(heddle("show", self.dir, "--summary").stdout, r"\n +3 +0 .* scale\(float")
        self.assert_agrees(text="has no buffers")

    def test_flags_and_unions_by_name(self):
        self.trace("./traced", "images", options=())
        (array,), (texture,) = self.calls("cuArray3DCreate"), self.calls("cuTexObjectCreate")
        self.assertEqual(array["arguments"]["desc"]["Flags"], "CUDA_ARRAY3D_SURFACE_LDST")
        self.assertEqual(
            texture["arguments"]["resource"],
            {
                "resType": "CU_RESOURCE_TYPE_ARRAY",
                "res.array.hArray": array["results"]["array"],
                "flags": 0,
            },
        )

    def test_modules_are_dumped_once_with_their_ptx_and_log(self):
        self.trace("./traced", "threads")
        (modules,) = self.dir.glob("*/modules")
        self.assertEqual(
            sorted(each.name for each in modules.iterdir()), ["1.fatbin", "1.log", "1.ptx"]
        )
        self.assertIn((modules / "1.fatbin").read_bytes(), (PROGRAMS / "traced").read_bytes())
        self.assertIn(".entry _Z5scalePff", (modules / "1.ptx").read_text())
        self.assertEqual(len({call["thread"] for call in self.calls("cuLaunchKernel")}), 3)

    def test_a_module_that_fails_has_the_reason_and_fails_again(self):
        self.trace("./machine_code", "launch")
        (log,) = self.dir.glob("*/modules/1.log")
        self.assertIn("CUDA_ERROR_NO_BINARY_FOR_GPU", log.read_text())
        self.assertIn("but no PTX", self.calls("cuLibraryLoadData")[0]["message"])
        self.assert_agrees()

    def test_equal_memory_is_stored_once_and_compressed(self):
        self.trace("./traced", "out_and_in_again")
        self.assertLess(next(self.dir.glob("*/buffers")).stat().st_size, 200)

    def test_filters(self):
        self.trace(
            "./traced", "variables", options=("--call", "cuMem*HtoD", "--call", "cudaMalloc")
        )
        self.assertEqual([call["name"] for call in self.calls()], ["cudaMalloc", "cuMemcpyHtoD_v2"])
        self.assertEqual(heddle("replay", self.dir).returncode, 2)
        self.trace("./traced", "variables", options=("--buffers", "--kernel", "use_chosen"))
        self.assertEqual([call["kernel"] for call in self.calls("cuLaunch")], ["use_chosen(int*)"])
        self.assertEqual(len(self.calls("__cudaLaunchKernel")), 1)
        self.assert_agrees(text="1 launch ")
        self.trace("./traced", "variables")
        self.assertEqual([call["launch"] for call in self.calls("", "--kernel", "add_to(")], [3])

    def test_each_process_has_its_own(self):
        self.assert_prints(self.trace("sh", "-c", "./traced two_processes"), "ok\n")
        for process in self.processes():
            self.assertEqual(sum("launch" in call for call in process["calls"]), 3)
        self.assertEqual(heddle("replay", self.dir).stdout.count("No difference"), 2)

    def test_timeline(self):
        for options, phase in ((), "i"), (("--wait",), "X"):
            self.trace("./traced", "threads", options=options)
            events = json.loads(heddle("show", self.dir, "--perfetto").stdout)["traceEvents"]
            tracks = {each["tid"]: each["args"]["name"] for each in events if each["ph"] == "M"}
            kernels = [each for each in events if each["name"] == "scale(float*, float)"]
            self.assertEqual(
                [(tracks[each["tid"]], each["ph"]) for each in kernels],
                [("default stream", phase)] * 9,
            )
            self.assertIn("thread 4", tracks.values())

    def test_names_stay_text(self):
        odd = 'a"b\\c\n\x1b[2J\udcff'
        self.trace("./traced", "prints", odd)
        self.assertEqual(self.processes()[0]["command"][2], odd.replace("\udcff", "\xff"))
        self.assertNotIn("\x1b", heddle("show", self.dir).stdout)

    def test_a_stream_that_waits_for_the_program_does_not_hang_it(self):
        result = self.trace("./traced", "gate", options=("--buffers", "--patience", "1"))
        self.assertEqual(result.stdout, "ok\n")
        self.assertIn("--patience", result.stderr)
        self.assert_agrees(text="had no buffers, and did not run", status=2)


class Mishaps(TraceTest):
    def test_a_killed_program_leaves_its_calls(self):
        self.assertEqual(self.trace("./traced", "killed").returncode, -9)
        (process,) = self.processes()
        self.assertEqual((process["calls"][-1]["name"], process["complete"]), ("cudaMemcpy", False))
        self.assert_agrees(text="3 launches")

    def test_a_launch_that_never_ends_is_there_with_its_inputs(self):
        self.assertEqual(self.trace("./traced", "killed_in_launch").returncode, -14)
        last = self.calls()[-1]
        self.assertEqual((last["launch"], last["unfinished"]), (1, True))
        alone = self.folder / "alone"
        self.assertEqual(
            heddle("replay", self.dir, "--launch", 1, "--extract", alone).returncode, 0
        )

    def test_a_full_disk_stops_the_trace_alone(self):
        heddle("run", "./traced", "many_launches")  # so that no kernel needs caching
        for blocks in 0, 1, 200:
            self.dir = self.folder / f"limited{blocks}"
            script = f"ulimit -f {blocks}; exec ./traced many_launches"
            result = heddle("trace", "--buffers", "-o", self.dir, "sh", "-c", script)
            self.assertEqual((result.stdout, result.returncode), ("ok\n", 0))
            self.assert_one_line(result, "the trace stops here", "too large")
            self.assertEqual(heddle("show", self.dir).returncode, 0)
        self.assertIn("stopped early", self.processes()[0]["notes"][0])
        self.assert_agrees(text="stopped before the program did", status=2)

    def test_nothing_is_overwritten_unasked(self):
        (self.folder / "thesis").write_text("mine")
        for options in (), ("--force",):
            result = heddle("trace", *options, "-o", self.folder, "./traced", "prints")
            self.assertEqual((result.stdout, result.returncode), ("", 2))
            self.assert_one_line(result, "no trace")
        self.trace("./traced", "prints")
        (self.dir / "notes").write_text("mine")
        self.assert_one_line(heddle("trace", "-o", self.dir, "./traced", "prints"), "--force")
        self.trace("./traced", "variables")
        self.assertEqual(len(self.calls("cuLaunchKernel")), 3)
        self.assertEqual((self.dir / "notes").read_text(), "mine")

    def test_damage_is_an_error(self):
        chance = random.Random(1)
        for name in ("calls", "buffers", "modules/1.ptx"):
            for _ in range(5):
                self.dir = self.folder / f"damaged{chance.random()}"
                file = shutil.copytree(STORED / "1", self.dir) / "process" / name
                data = bytearray(file.read_bytes())
                data[chance.randrange(16, len(data) - 16) if name == "calls" else -2] ^= 0x55
                file.write_bytes(data)
                result = heddle("replay", self.dir)
                if result.returncode == 0:  # the padding after an event
                    self.assertEqual(
                        (name, result.stdout), ("calls", heddle("replay", STORED / "1").stdout)
                    )
                else:
                    self.assertEqual(result.returncode, 2)
                    self.assert_one_line(result, "damaged")
        self.assert_one_line(heddle("show", SOURCE / "docs"), "not a trace")

    def test_lost_calls_are_not_taken_for_a_killed_program(self):
        file = shutil.copytree(STORED / "1", self.folder / "lost") / "process/calls"
        data = bytearray(file.read_bytes())
        second = 24 + (int.from_bytes(data[16:20], "little") + 3) // 4 * 4
        data[second : second + 4] = bytes(4)
        for spoil in (
            lambda: file.write_bytes(data),
            lambda: file.write_bytes(b""),
            file.unlink,
            lambda: os.mkfifo(file),
        ):
            spoil()
            for command in "show", "replay":
                self.assertEqual(heddle(command, self.folder / "lost").returncode, 2)

    def test_a_newer_format_is_named(self):
        file = shutil.copytree(STORED / "1", self.folder / "new") / "process/calls"
        file.write_bytes(file.read_bytes().replace(b"trace\1", b"trace\x63", 1))
        self.assert_one_line(heddle("show", self.folder / "new"), "version 99")


class Replaying(TraceTest):
    CASES = (
        "hidden_pointers host_writes variables device_heap images graph_with_host_function "
        "captured_node_is_edited batch_writes"
    )

    def test_programs_agree_with_their_traces_from_either_driver(self):
        for options in ("--buffers",), ("--buffers", "--driver", OTHER):
            for case in (*self.CASES.split(), "out_and_in_again", "threads", "fault"):
                with self.subTest(case, options=options):
                    self.assertEqual(self.trace("./traced", case, options=options).stdout, "ok\n")
                    self.assert_agrees()

    def test_every_kind_of_runtime_call(self):
        for case in heddle("run", "./runtime_calls13").stdout.split():
            with self.subTest(case):
                result = self.trace(
                    "./runtime_calls13", case, options=("--buffers", "--devices", "2")
                )
                self.assertEqual(result.stdout, "ok\n", result.stderr)
                self.assert_agrees()

    def test_relocatable_code(self):
        self.trace("./relocatable")
        self.assert_agrees()

    def test_the_api_tests_pass_while_they_are_traced(self):
        chosen = "--gtest_filter=Graphs.*:Driver.*-*MemoryStaysFlat:*Stale*:*Null*:*ExportTables*"
        result = self.trace(BUILD / "test/api_test", chosen, options=())
        self.assertEqual(result.returncode, 0, result.stdout)
        self.assertGreater(len(self.processes()[0]["calls"]), 1000)

    def spoil(self, value):
        options = ("--buffers", "--driver", OTHER)
        self.trace("./traced", "three_launches", options=options, SPOIL_LAUNCH=2, SPOIL_VALUE=value)

    def test_a_planted_difference_is_located(self):
        self.spoil(7.5)
        result = heddle("replay", self.dir)
        self.assertEqual(result.returncode, 1)
        for part in (
            "launch 2, scale(float*, float)",
            "element 17 of parameter 1",
            "recorded 7.5 ",
            "replayed 6 ",
            "1 of 32",
        ):
            self.assertIn(part, result.stdout)
        self.assert_agrees("--launch", "3")

    def test_a_write_through_an_unseen_pointer_is_not_passed_over(self):
        self.trace("./traced", "+unseen_write", HEDDLE_THREADS=2)
        self.assert_agrees("--threads", 2)
        self.assert_agrees("--threads", 5, text="a pointer that the trace did not see", status=2)

    def test_a_cooperative_grid_gets_the_processors_that_it_had(self):
        self.trace("./traced", "cooperative_attribute", HEDDLE_THREADS=os.cpu_count() + 1)
        self.assert_agrees(text="1 launch ")

    def test_work_that_was_not_dumped_is_not_blamed_on_a_pointer(self):
        self.trace("./traced", "graph_gate", options=("--buffers", "--patience", "1"))
        self.assert_agrees(text="had no buffers, and did not run", status=2)
        self.assertNotIn("pointer", heddle("replay", self.dir).stdout)

    def test_tolerance(self):
        self.spoil(6.0001)
        self.assertEqual(heddle("replay", self.dir, "--tolerance", "1e-6").returncode, 1)
        self.assert_agrees("--tolerance", "1e-4", text="not equal: 1 element")

    def test_an_extracted_launch_stands_alone(self):
        self.spoil(7.5)
        alone = self.folder / "alone"
        self.assertEqual(
            heddle("replay", self.dir, "--launch", "2", "--extract", alone).returncode, 0
        )
        self.assert_one_line(heddle("replay", self.dir, "--launch", "4"), "no launch 4")
        shutil.rmtree(self.dir)
        self.assertIn("launch 1, scale(float*, float): element 17", heddle("replay", alone).stdout)
        for case in "hidden_pointers", "images", "variables", "graph_with_host_function":
            self.trace("./traced", case)
            last = max(call.get("launch", 0) for call in self.calls())
            heddle("replay", self.dir, "--launch", last, "--extract", self.folder / case)
            self.dir = self.folder / case
            self.assert_agrees(text=" 1 launch ")

    def test_each_stored_version(self):
        self.dir = STORED / "1"
        self.assertEqual(
            self.calls("cudaStreamCreate")[0]["arguments"], {"flags": "CU_STREAM_NON_BLOCKING"}
        )
        self.assertEqual(self.calls("cuModuleGetFunction")[0]["result"], "CUDA_ERROR_NOT_FOUND")
        self.assertEqual(
            self.calls("cuGraphKernelNodeGetParams")[0]["results"]["params"]["blockDimX"], 4
        )
        self.assert_agrees(text="2 launches and 6 buffers")


class OtherDrivers(TraceTest):
    # 1 + 5 + 9 + 17 + 5 + 6 + 7 + 8 + 45 + 60 + 0.5
    TABLES = "the same\n163.5\n15 data 1\n8\n"

    def slots(self):
        return [(call["table"], call["slot"]) for call in self.calls() if "table" in call]

    def test_unknown_slots_are_reported_and_known_ones_decoded(self):
        result = self.trace("./table_user", "new", options=("--buffers", "--driver", OTHER))
        self.assert_prints(result, self.TABLES + "42\n0\n")
        self.assertEqual(self.slots(), [(SIZED, 1), (SIZED, 3), (ENDED, 0), (INTERFACE, 1)])
        self.assertEqual(self.calls("cuGetExportTable")[0]["arguments"], {"id": SIZED})
        self.assertEqual((len(self.calls("cuSumOfTomorrow")), len(self.calls("cuInit"))), (1, 2))
        flags = self.calls("cuCtxCreate")[0]["arguments"]["flags"]
        self.assertEqual(flags, "CU_CTX_SCHED_YIELD|CU_CTX_MAP_HOST")
        self.assertIn("through_a_table", next(self.dir.glob("*/modules/1.ptx")).read_text())
        self.assert_agrees(text="1 launch ")

    def test_tables_that_a_new_runtime_checks_pass_through(self):
        options = ("--driver", OTHER)
        self.assert_prints(
            self.trace("./table_user", options=options, MARKED=1), self.TABLES + "0\n"
        )
        self.assertIn((INTERFACE, 1), self.slots())
        result = self.trace("./table_user", "new", options=options, MARKED=1)
        self.assertEqual(result.stdout, self.TABLES + "42\n0\n")
        self.assert_one_line(result, INTERFACE, "unwrapped", "not recorded")
        self.assertNotIn((INTERFACE, 1), self.slots())

    def test_the_systems_driver_is_found(self):
        shutil.copy(OTHER, self.folder / "libcuda.so.1")
        path = f"{BUILD / 'lib'}:{self.folder}"
        self.trace(
            "./traced", "three_launches", options=("--driver", "system"), LD_LIBRARY_PATH=path
        )
        self.assertEqual(self.processes()[0]["driver"], str(self.folder / "libcuda.so.1"))
        self.assertEqual(self.calls("cuMemAlloc")[0]["results"], {"dptr": "0x700000000"})
        self.assert_one_line(self.trace("./traced", options=("--driver", "absent.so")), "absent.so")
        self.assertIn(
            "as the driver", self.trace("./traced", "prints", options=("--driver", HEDDLE)).stderr
        )

    def test_thunks_of_each_convention(self):
        for bits, convention in (64, "windows struct ok"), (32, "in_registers ok"):
            with self.subTest(bits):
                try:
                    result = execute(f"./thunks{bits}")
                except OSError as error:
                    self.skipTest(f"this system cannot run it: {error}")
                self.assertEqual(result.returncode, 0)
                self.assertIn(convention, result.stdout)
                self.assertNotIn("FAILED", result.stdout)
