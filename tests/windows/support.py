"""Installs the zip under Wine. scripts/windows.sh builds it and runs the tests."""

import atexit
import functools
import os
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

from faults import BUILD

SOURCE = Path(__file__).resolve().parents[2]
WINDOWS = SOURCE / "build/windows"
ZIP = WINDOWS / "heddle-windows.zip"
WINE = Path(os.environ["HEDDLE_TEST_WINE"])
LOADERS = {64: WINE / "usr/lib/wine/wine64", 32: WINE / "usr/lib/wine/wine"}
SYSTEM = r"C:\windows\system32"
RUNTIMES = {"cudart64_110.dll": 11080, "cudart64_12.dll": 12090, "cudart64_13.dll": 13000}
DECOY = 1234
TOTAL = 4 * sum(range(1000))

# LoadLibrary's variant, with its flags, and the name.
LOADS = [
    ("A", "{}.dll"),
    ("W", "{}"),
    ("W", "{!u}.Dll."),
    ("A0", "{!u}.DLL"),
    ("W800", "{}.dll"),
    ("W", SYSTEM + r"\{}.dll"),
    ("A8", SYSTEM + r"\{}.dll"),
    ("W800", "c:/WINDOWS/System32/{!u}.dll"),
    ("W", r".\{}.dll"),
]
LINKED = [["imports.exe"], ["delays.exe"], ["through_dll.exe"], ["probe.exe", "load_user"]]
# All that the programs need of the registry: OpenSSL's source of random numbers.
REGISTRY = r"""WINE REGISTRY Version 2
#arch=win64

[Software\\Microsoft\\Cryptography\\Defaults\\Provider Types\\Type 001]
"Name"="Microsoft Strong Cryptographic Provider"

[Software\\Microsoft\\Cryptography\\Defaults\\Provider\\Microsoft Strong Cryptographic Provider]
"Image Path"="rsaenh.dll"
"Type"=dword:00000001
"""

ROOT = Path(tempfile.mkdtemp())
atexit.register(shutil.rmtree, ROOT)
PREFIX = ROOT / "prefix"
INSTALLED = ROOT / "Program Files/heddle"
ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "LC_ALL": "C.UTF-8",
    "WINEPREFIX": str(PREFIX),
    "WINEDEBUG": "-all",
    "LOCALAPPDATA": r"C:\caches",
}


def windows(path):
    return "Z:" + str(path).replace("/", "\\")


def compile_kernels(source, form, output):
    command = [os.environ["HEDDLE_TEST_NVCC"], f"-{form}", Path(__file__).with_name(source)]
    subprocess.run([*command, "-o", output], check=True)


@functools.cache
def install():
    """Installs the zip, and puts decoys in the system's folder and beside the programs."""
    with zipfile.ZipFile(ZIP) as archive:
        archive.extractall(INSTALLED.parent)
    # Wine would spend seconds, and a gigabyte, on copying its libraries and filling the registry.
    # A program that does nothing takes the place of the one for that.
    for system, processor in ("system32", "x86_64"), ("syswow64", "i386"):
        libraries = WINE / f"usr/lib/{processor}-linux-gnu/wine/{processor}-windows"
        shutil.copytree(libraries, PREFIX / "drive_c/windows" / system, copy_function=os.symlink)
    shutil.copy(WINDOWS / "test/probe.exe", PREFIX / "drive_c/windows/system32/wineboot.exe")
    (PREFIX / "system.reg").write_text(REGISTRY)
    for bits, built, system in (64, WINDOWS, "system32"), (32, WINDOWS / "x86", "syswow64"):
        programs = shutil.copytree(built / "test", ROOT / str(bits))
        for name in "nvcuda.dll", *RUNTIMES:
            for folder in programs, PREFIX / "drive_c/windows" / system:
                shutil.copy(programs / "other_driver.dll", folder / name)
    for form in "fatbin", "ptx":
        compile_kernels("kernels.cu", form, ROOT / form)
    # Without it, each program would start a server of its own.
    server = LOADERS[64].with_name("wineserver")
    subprocess.run([server, "-p60"], env=ENVIRONMENT, check=True, stderr=subprocess.DEVNULL)
    atexit.register(subprocess.run, [server, "-k"], env=ENVIRONMENT, check=False)


def loads(library):
    stem = library.removesuffix(".dll")
    for way, name in LOADS:
        yield ["probe.exe", "load", way, name.replace("{!u}", stem.upper()).replace("{}", stem)]


class Wine:
    """Subclasses give `bits`. A 32-bit program that cannot start prints nothing, and gives 0."""

    def setUp(self):
        super().setUp()
        install()
        self.programs = ROOT / str(self.bits)
        self.launcher = INSTALLED / ("heddle.exe" if self.bits == 64 else "x86/heddle.exe")
        self.other_bits = 96 - self.bits
        self.trace = Path(tempfile.mkdtemp(dir=ROOT)) / "trace é世"

    def wine(self, *words, stdin="", **variables):
        return subprocess.run(
            [LOADERS[self.bits], *words],
            cwd=self.programs,
            env={**ENVIRONMENT, **variables},
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            timeout=120,
            check=False,
        )

    def heddle(self, *words, **options):
        return self.wine(self.launcher, *words, **options)

    def line(self, rest):
        return f'"{windows(self.launcher)}" {rest}'

    def traced(self, *words, **variables):
        options = ["--driver", "system", "-o", windows(self.trace)]
        return self.heddle("trace", *options, *words, **variables)

    def on_linux(self, *words):
        command = [BUILD / "bin/heddle", *words, self.trace]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def assert_prints(self, result, stdout):
        self.assertEqual((result.stdout, result.stderr, result.returncode), (stdout, "", 0))

    def assert_fails(self, result, status, *parts):
        self.assertEqual(result.returncode, status, result.stderr)
        self.assertRegex(result.stderr, r"\Aheddle: .*\n\Z")
        for part in parts:
            self.assertIn(part, result.stderr)


class AnyDevice(Wine):
    """What a remote device and one in the process both do. Subclasses say how to reach theirs."""

    bits = 64

    def on_device(self, *words, command="run", **variables):
        kernels = windows(ROOT / "fatbin")
        return self.heddle(command, *self.device_options(), *words, KERNELS=kernels, **variables)

    def test_kernels_run_by_every_way_of_loading_the_driver(self):
        for words in [*loads("nvcuda.dll"), *([*each, "driver"] for each in LINKED)]:
            with self.subTest(words):
                self.assert_prints(self.on_device(*words), f"driver 13000\ntotal {TOTAL}\n")

    def test_kernels_run_by_every_way_of_loading_the_runtime(self):
        ways = [(words, 13000) for words in loads("cudart64_13.dll")]
        ways += [([*each, "runtime"], 13000) for each in LINKED]
        ways += [(["probe.exe", "load", "A", name], version) for name, version in RUNTIMES.items()]
        self.assert_prints(self.wine("imports.exe", "runtime"), f"runtime {DECOY}\n")
        for words, version in ways:
            with self.subTest(words):
                result = self.on_device(*words, RUNTIME="1")
                self.assert_prints(result, f"runtime {version}\ntotal {TOTAL}\n")

    def test_the_dlls_work_beside_a_program_without_the_launcher(self):
        beside = shutil.copytree(INSTALLED, self.trace)
        result = self.wine(
            shutil.copy(self.programs / "imports.exe", beside),
            "runtime",
            KERNELS=windows(ROOT / "fatbin"),
            **self.device_variables(),
        )
        self.assert_prints(result, f"runtime 13000\ntotal {TOTAL}\n")

    def test_host_memory_callbacks_and_threads(self):
        result = self.on_device("probe", "host_memory")
        self.assertEqual(result.stdout, f"total {6 * TOTAL}\nunreadable 1\n")
        self.assert_fails(result, 0, "cuMemcpyHtoD", self.bad_copy)

    def test_the_program_may_choose_its_devices(self):
        result = self.on_device("probe", "choose_devices", "0", CUDA_VISIBLE_DEVICES="1")
        self.assert_prints(result, f"driver 13000\ntotal {TOTAL}\n")
        result = self.on_device("probe", "choose_devices", "1")
        self.assert_fails(result, 1, "CUDA_VISIBLE_DEVICES is '1'")

    def test_calls_from_a_dll_that_loads_or_exits_do_not_hang(self):
        result = self.on_device("probe", "load_user", "runtime", AT_BOTH_ENDS="1")
        self.assertEqual(result.stdout, f"loading 800\nruntime 13000\ntotal {TOTAL}\nexiting 4\n")
        self.assert_fails(result, 0, "DllMain")

    def test_a_trace_is_shown_on_both_systems_and_replayed_on_linux(self):
        words = ["--buffers", "-o", windows(self.trace), "imports", "runtime"]
        result = self.on_device(*words, command="trace")
        self.assert_prints(result, f"runtime 13000\ntotal {TOTAL}\n")
        shown = self.on_linux("show").stdout
        self.assertIn("cudaLaunchKernel", shown)
        self.assertNotIn("killed", shown)
        self.assert_prints(self.heddle("show", windows(self.trace)), shown)
        replayed = self.on_linux("replay")
        self.assertEqual(replayed.returncode, 0, replayed.stdout + replayed.stderr)
        self.assertIn("1 launch", replayed.stdout)

    def test_a_kernel_prints_longs_of_32_bits_and_so_does_its_replay(self):
        compile_kernels("longs.cu", "ptx", ptx := ROOT / "longs.ptx")
        words = [*self.device_options(), "--buffers", "-o", windows(self.trace), "device", "serve"]
        result = self.heddle("trace", *words, stdin="longs 1 1 3 0", KERNELS=windows(ptx))
        line = f"-3 ff {2**40} text\n"
        self.assert_prints(result, line + "\n")
        self.assertIn(line, self.on_linux("replay").stdout)
