"""heddle.exe and its DLLs, with a remote device or another driver."""

import functools
import json
import os
import re
import shutil
import signal
import subprocess
import unittest
from pathlib import Path

from faults import BUILD, LinkTest, wait_until

from support import (
    DECOY,
    ENVIRONMENT,
    INSTALLED,
    LINKED,
    LOADERS,
    ROOT,
    SOURCE,
    SYSTEM,
    TOTAL,
    AnyDevice,
    Wine,
    loads,
    windows,
)


class Common(Wine):
    """What both builds do."""

    def test_every_way_of_loading_reaches_our_driver(self):
        for words in [*loads("nvcuda.dll"), *([*each, "driver"] for each in LINKED)]:
            with self.subTest(words):
                self.assert_prints(self.wine(*words), f"driver {DECOY}\n")
                self.assert_prints(self.heddle("run", *words), "driver 13000\n")

    def test_children_and_their_children_inherit_it(self):
        load = rf"probe load W {SYSTEM}\nvcuda.dll"
        result = self.heddle("run", "probe", "start", f'probe start "{load}"')
        self.assert_prints(result, "driver 13000\nexit 0\nexit 0\n")
        result = self.heddle("run", "probe", "start", self.line("run imports driver"))
        self.assert_prints(result, "driver 13000\nexit 0\n")

    def test_arguments_arrive_as_they_were_given(self):
        words = ["a b", "", '"', 'a"b c', "end\\", "two ends \\\\", '\\"', "é世🙂", "\t", "--help"]
        expected = "".join(f"[{word}]\n" for word in words)
        self.assert_prints(self.heddle("run", "--", "probe.exe", "arguments", *words), expected)

    def test_the_command_line_is_not_rewritten(self):
        rest = ' line  a""b \\ "c\\"d   %PATH% ^& "open'
        shutil.copy(self.programs / "probe.exe", self.programs / "my é.exe")
        for program in "probe", '"my é.exe"':
            result = self.wine(
                "probe.exe", "start", self.line(f'run "--log"=error {program}{rest}')
            )
            self.assert_prints(result, f"{program}{rest}\nexit 0\n")

    def test_all_of_the_exit_code_passes_through(self):
        result = self.wine("probe.exe", "start", self.line("run probe exit 0xC0000135"))
        self.assert_prints(result, "exit 0xc0000135\n")

    def test_streams_pass_through(self):
        result = self.heddle("run", "probe", "streams", stdin="one\ntwo\n")
        self.assertEqual((result.stdout, result.stderr), ("one\ntwo\n", "to stderr\n"))

    def test_the_program_decides_what_ctrl_c_does(self):
        with subprocess.Popen(
            [LOADERS[self.bits], self.launcher, "run", "probe", "wait"],
            cwd=self.programs,
            env=ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as launcher:
            self.assertEqual(launcher.stdout.readline(), "waiting\n")
            os.killpg(launcher.pid, signal.SIGINT)  # as a terminal does
            self.assertEqual(launcher.wait(), 0x42)

    def test_the_program_dies_with_the_launcher(self):
        result = self.wine("probe.exe", "kill_launcher", self.line("run probe wait"))
        self.assertRegex(result.stdout, r"exit 0\n")

    def test_what_the_program_leaves_behind_goes_on(self):
        line = self.line('run probe leave "probe wait"')
        self.assert_prints(self.wine("probe.exe", "outlive_launcher", line), "waiting\nexit 0x77\n")

    def test_a_failure_names_the_call_its_code_and_the_text(self):
        result = self.heddle("run", "absent é.exe")
        self.assert_fails(result, 127, "'absent é.exe'", "CreateProcessW", "2 (File not found)")
        (self.programs / "cut.exe").write_bytes((self.programs / "probe.exe").read_bytes()[:300])
        self.assert_fails(self.heddle("run", "cut.exe"), 126, "CreateProcessW failed with error")

    def test_a_mismatch_of_bits_is_named(self):
        other = windows(ROOT / f"{self.other_bits}/imports.exe")
        named = f"it is a {self.other_bits}-bit program"
        result = self.heddle("run", other, "driver")
        self.assert_fails(result, 126, named, "heddle.exe")
        self.assertEqual(result.stdout, "")
        result = self.heddle("run", "probe", "start", f"{other} driver")
        self.assert_fails(result, 0, "runs without Heddle", named)

    def test_bad_usage(self):
        for words, part in [
            ([], "name a command"),
            (["serve"], "no command 'serve'"),
            (["run"], "name a program"),
            (["run", "--gdb", "probe"], "no option --gdb"),
            (["run", "--log"], "needs a value"),
            (["run", "--log=loud", "probe"], "off|error|info|debug"),
            (["trace", "probe"], "-o DIR"),
            (["trace", "--force=no", "probe"], "takes no value"),
            (["trace", "-o", "t", "--driver", "absent.dll", "probe"], "is not a file"),
            (["trace", "-o", "t", "--driver", windows(INSTALLED / "nvcuda.dll"), "probe"], "own"),
        ]:
            with self.subTest(words):
                self.assert_fails(self.heddle(*words), 2, part)
        usage = self.heddle("trace", "--help").stdout
        self.assertRegex(usage, r"(?s)--driver.*Example: heddle.exe trace .*-o ")

    def test_heddle_may_lie_in_any_folder(self):
        self.launcher = Path(shutil.copytree(self.launcher.parent, self.trace)) / "heddle.exe"
        for words in ["imports", "driver"], ["probe", "load", "W", rf"{SYSTEM}\nvcuda.dll"]:
            self.assert_prints(self.heddle("run", *words), "driver 13000\n")
        self.launcher.with_name("nvcuda.dll").unlink()
        self.assert_fails(self.heddle("run", "probe"), 125, "nvcuda.dll is missing")

    def test_without_a_device_the_way_out_is_named(self):
        device = shutil.ignore_patterns("heddle-device.dll", "heddle-jit.dll")
        self.launcher = (
            shutil.copytree(self.launcher.parent, self.trace, ignore=device) / "heddle.exe"
        )
        result = self.heddle("run", "imports", "driver", KERNELS=windows(ROOT / "ptx"))
        way_out = "--remote" if self.bits == 64 else "--driver system"
        self.assert_fails(result, 1, "cuInit", "CUDA_ERROR_NO_DEVICE", way_out)
        self.assert_fails(self.heddle("run", "--threads=2", "probe"), 2, "--threads")

    def test_every_name_is_exported(self):
        names = "".join(each.read_text() for each in SOURCE.glob("tests/*/*exports_10.2.txt"))
        self.assertEqual(len(names.split()), 473)
        today = re.findall(r"(cu\w+);", (BUILD / "generated/api/exports.map").read_text())
        names += "\n".join([*(today if self.bits == 64 else ["cuLaunchKernelEx"]), "cuAbsent"])
        result = self.heddle("run", "probe", "missing_exports", "nvcuda.dll", stdin=names)
        self.assert_prints(result, "cuAbsent\n")

    def test_direct3d_is_refused_by_name_or_passed_on(self):
        result = self.heddle("run", "probe", "direct3d")
        self.assert_fails(result, 1, "cuD3D11GetDevice", "NOT_SUPPORTED", "Direct3D")
        self.assert_prints(self.traced("probe", "direct3d"), "device 7\n")
        self.assertIn("cuD3D11GetDevice", self.on_linux("show").stdout)

    def test_nvidias_own_runtime_is_told_the_way_out(self):
        self.assert_fails(self.heddle("run", "probe", "tables"), 1, "-cudart shared")

    def test_export_tables_are_traced_in_every_convention(self):
        self.assert_prints(self.traced("probe", "tables"), "93 123 8 16 data c2\n")
        slots = re.findall(r"slot (\d+)( primary_context)?", self.on_linux("show").stdout)
        self.assertEqual(
            slots, [("1", ""), ("2", ""), ("3", ""), ("4", ""), ("2", " primary_context")]
        )

    def test_a_trace_of_another_driver_opens_on_linux(self):
        image = ROOT / ("fatbin" if self.bits == 64 else "ptx")
        result = self.traced("imports", "driver", KERNELS=windows(image))
        self.assert_prints(result, f"driver {DECOY}\ntotal {TOTAL}\n")
        shown = self.on_linux("show", "--json")
        self.assertEqual((shown.stderr, shown.returncode), ("", 0))
        (process,) = json.loads(shown.stdout)["processes"]
        self.assertEqual((process["command"], process["complete"]), (["imports", "driver"], True))
        calls = {call["name"]: call for call in process["calls"]}
        address = calls["cuMemAlloc_v2"]["results"]["dptr"]
        self.assertEqual(calls["cuMemAlloc_v2"]["arguments"], {"bytes": 4000})
        launch, copy = calls["cuLaunchKernel"], calls["cuMemcpy2D_v2"]["arguments"]["copy"]
        self.assertEqual((launch["kernel"], launch["arguments"]["block_dim_x"]), ("scale", 100))
        self.assertEqual(launch["arguments"]["kernel_params"], [address, "0x3"])
        self.assertEqual((copy["srcDevice"], copy["dstPitch"], copy["Height"]), (address, 400, 10))
        self.assertEqual(copy["dstHost"], calls["cuMemcpyHtoD_v2"]["arguments"]["src"])
        self.assertIn(".entry scale", next(self.trace.glob("*/modules/1.ptx")).read_text())


class Windows32(Common, unittest.TestCase):
    bits = 32

    def test_what_it_cannot_do_is_refused(self):
        self.assert_fails(self.traced("--buffers", "probe"), 2, "without --buffers")
        result = self.traced("imports", "driver", KERNELS=windows(ROOT / "fatbin"))
        self.assert_prints(result, f"driver {DECOY}\ntotal {TOTAL}\n")
        self.assertIn("compressed", next(self.trace.glob("*/modules/1.log")).read_text())
        self.assert_fails(self.on_linux("replay"), 2, "32-bit")


class Windows64(Common, AnyDevice, LinkTest):
    bad_copy = "not all the program's memory"

    def server_command(self):
        return [BUILD / "bin/heddle", "serve"]

    @functools.cached_property
    def lender(self):
        return self.server()

    def device_options(self):
        keys = shutil.copytree(self.keys, self.folder / "clés", dirs_exist_ok=True)
        return ["--remote", self.lender.address, "--keys", windows(keys)]

    def device_variables(self):
        return {"HEDDLE_REMOTE": self.lender.address, "HEDDLE_KEYS": windows(self.keys / "client")}

    def test_a_server_that_has_gone_is_named(self):
        self.lender.process.terminate()
        self.lender.process.wait()
        result = self.on_device("imports", "driver")
        self.assert_fails(result, 1, self.lender.address, "connect failed with error 10061")

    def test_a_program_takes_its_leave_of_the_server(self):
        self.assert_prints(self.on_device("imports", "driver"), f"driver 13000\ntotal {TOTAL}\n")
        wait_until(lambda: len(self.lender.children()) == 1)
        self.assertNotIn("died", self.lender.log())

    def test_the_options_of_a_remote_device_are_the_servers(self):
        self.assert_fails(self.on_device("--threads", "2", "probe"), 2, "--threads", "heddle serve")

    def test_the_zip_needs_only_what_windows_has(self):
        files = [*INSTALLED.rglob("*.dll"), *INSTALLED.rglob("*.exe")]
        headers = subprocess.check_output(["x86_64-w64-mingw32-objdump", "-p", *files], text=True)
        needed = set(re.findall(r"DLL Name: (?!api-ms-win-)(\S+)\.dll", headers))
        self.assertEqual(
            {name.lower() for name in needed} - {file.stem for file in files},
            {"advapi32", "crypt32", "kernel32", "msvcrt", "ntdll", "ucrtbase", "user32", "ws2_32"},
        )

    def test_the_devices_stacks_and_arithmetic(self):
        result = self.wine("device_system.exe")
        stacks = 2 * "200 returned 0\noverflowed 0\n" + "address 24\ninstruction 0\nabandoned 0\n"
        fused = "wrong 0 0\n" if " fma " in Path("/proc/cpuinfo").read_text() else ""
        self.assert_prints(result, f"{stacks}0 2 2 -0 -4 {2**52 + 1} \n{fused}")
