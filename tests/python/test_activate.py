"""heddle.activate() and `python -m heddle`, each in a new Python."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
import unittest
from pathlib import Path

BUILD = Path(os.environ["HEDDLE_TEST_BUILD"])
PROGRAMS = BUILD / "test/programs"
NVIDIA = Path(os.environ["HEDDLE_TEST_LIB13"])
WORKLOAD = "total 1503500\nruntime 13\n"  # 3 * (0 + 1 + ... + 999) + 5 * 1000

START = """
import ctypes, os, subprocess, heddle
def devices(name="libcuda.so.1"):
    count = ctypes.c_int()
    assert ctypes.CDLL(name).cuDeviceGetCount(ctypes.byref(count)) == 0
    return count.value
def refusal(**options):
    before = dict(os.environ)
    try:
        heddle.activate(**options)
    except heddle.Error as error:
        assert os.environ == before
        print(error)
"""


def python(*words, **options):
    return subprocess.run(
        [sys.executable, *words], capture_output=True, text=True, timeout=120, **options
    )


class Activate(unittest.TestCase):
    def output(self, code, *launcher):
        result = python(*launcher, "-c", START + textwrap.dedent(code))
        self.assertEqual((result.stderr, result.returncode), ("", 0))
        return result.stdout

    def test_options_and_one_driver_by_each_name(self):
        code = """
            heddle.activate(devices=2)
            heddle.activate(devices=3, arch="7.5", cache=False)
            import gpu
            heddle.activate(devices=3)
            major, minor = ctypes.c_int(), ctypes.c_int()
            gpu.cuda.cuDeviceComputeCapability(ctypes.byref(major), ctypes.byref(minor), 2)
            print(devices(), devices("libcuda.so"), major.value, minor.value, gpu.works())
            refusal(devices=4)
        """
        for launcher in (), ("-m", "heddle", "run", sys.executable):
            with self.subTest(launcher):
                self.assertRegex(
                    self.output(code, *launcher), "^3 3 7 5 True\n.*too late to set HEDDLE_DEVICES"
                )

    def test_runtimes_in_later_libraries_and_children(self):
        code = f"""
            heddle.activate()
            for name in "libworkload13.so", "libworkload13_shared.so":
                ctypes.CDLL("{PROGRAMS}/" + name).workload13()
            ctypes.CDLL(None).fflush(None)
            subprocess.run("{PROGRAMS}/static13")
            print(ctypes.CDLL("{NVIDIA}/libcudart.so.13").cudaDeviceSynchronize())
        """
        self.assertEqual(self.output(code), WORKLOAD * 3 + "0\n")

    def test_nvrtc_keeps_the_ptx(self):
        code = f"""
            heddle.activate()
            nvrtc = ctypes.CDLL("{NVIDIA}/libnvrtc.so.13")
            import gpu
            source = b'extern "C" __global__ void store(int* to, int) {{ *to = 77; }}'
            program = gpu.made(nvrtc.nvrtcCreateProgram, source, b"k.cu", 0, None, None)
            gpu.ok(nvrtc.nvrtcCompileProgram(program, 1, (ctypes.c_char_p * 1)(b"-arch=sm_80")))
            cubin = ctypes.create_string_buffer(1 << 20)
            gpu.ok(nvrtc.nvrtcGetCUBIN(program, cubin))
            address = gpu.allocate(4)
            gpu.launch(address, module=gpu.made(gpu.cuda.cuModuleLoadData, cubin))
            print(gpu.read(address))
        """
        self.assertEqual(self.output(code), "77\n")

    def test_too_late(self):
        with tempfile.TemporaryDirectory() as folder:
            other = shutil.copy(BUILD / "lib/libheddle_sampler.so", f"{folder}/libcuda.so.580.1")
            for path in other, NVIDIA / "libcudart.so.13", PROGRAMS / "libworkload13.so":
                with self.subTest(path):
                    output = self.output(f"ctypes.CDLL('{path}'); refusal(); refusal()")
                    self.assertEqual(output.count(f"{path} is loaded already"), 2)

    def test_bad_option(self):
        output = self.output("refusal(arch='9.9'); heddle.activate(); import gpu; print(devices())")
        self.assertRegex(output, r"^--arch .* is '9.9'; use one of .*\n1\n$")


class Command(unittest.TestCase):
    def test_status_and_signals(self):
        for script, status in [("exit 42", 42), ("kill -PIPE $$", -signal.SIGPIPE)]:
            self.assertEqual(python("-m", "heddle", "run", "sh", "-c", script).returncode, status)

    def test_python_adds_nothing_to_the_environment(self):
        environment = {"PYTHONPATH": os.environ["PYTHONPATH"], "odd.name": "a=b"}
        words = ["run", "/usr/bin/env"]
        direct = subprocess.check_output([BUILD / "bin/heddle", *words], env=environment, text=True)
        self.assertEqual(python("-B", "-m", "heddle", *words, env=environment).stdout, direct)
