#!/usr/bin/env python3
"""Installs Heddle in each of its ways, and has each installation run, check, trace and profile.

By default this builds a clone of HEAD, installs it by CMake, as a .deb (which needs root), as a
wheel and from its git URL, and moves the clone away before it tries them. nvcc must be on PATH.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1]
APP = SOURCE / "tests/package/app.cu"
AGREES = "cudaSuccess; device and host agree\n"
# What a portable wheel may ask of a system.
BASE_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s|z)\.so|ld-linux")


def require(condition: object, what: str) -> None:
    if not condition:
        sys.exit(f"FAILED: {what}")


def run(*command: str | Path, status: int = 0, **variables: str) -> str:
    """Gives stdout and stderr together."""
    words = [str(word) for word in command]
    done = subprocess.run(
        words,
        env={**os.environ, **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    require(done.returncode == status, f"{shlex.join(words)} gave {done.returncode}\n{done.stdout}")
    return done.stdout


def expect(pattern: str, *command: str | Path, status: int = 0) -> str:
    text = run(*command, status=status)
    require(re.search(pattern, text), f"{command} did not print {pattern!r}, but\n{text}")
    return text


def libraries_of(root: Path) -> list[Path]:
    return [path for path in root.rglob("lib*.so*") if path.read_bytes()[:4] == b"\x7fELF"]


def exercise(label: str, heddle: Path, home: Path, app: Path) -> Path:
    """`home` is the folder that must hold the libraries. Gives their own."""
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HEDDLE_CACHE_DIR"] = f"{scratch}/cache"
        trace, profile = Path(scratch, "trace"), Path(scratch, "profile.json")
        first = expect(r"Device 0", heddle, "info").splitlines()[0]
        lib = Path(first.partition(", in ")[2])
        require(lib.is_relative_to(home.resolve()), f"{label} uses the libraries in {lib}")
        lacking = re.findall(".*(?:not found|undefined).*", run("ldd", "-r", *libraries_of(lib)))
        require(not lacking, f"{lib}: {lacking}")

        require(run(heddle, "run", app) == AGREES, f"{label}: the program's output")
        run(heddle, "run", "sh", "-c", "exit 42", status=42)
        for name in "TERM", "PIPE", "INT":
            ends = ["run", "sh", "-c", f"kill -{name} $$"]
            run("env", "--default-signal", heddle, *ends, status=-signal.Signals[f"SIG{name}"])

        line = APP.read_text().partition("@read")[0].count("\n") + 1
        expect(f"{AGREES}.*no findings; checked 1 of 1", heddle, "check", app)
        found = rf"(?s)out-of-bounds.*thread \(127,0,0\).*app\.cu:{line} .*app\.cu:\d+ in main"
        expect(found, heddle, "check", app, "overrun", status=1)

        expect(AGREES, heddle, "trace", "--buffers", "-o", trace, app)
        expect(r"cudaMalloc(.|\n)*churn", heddle, "show", trace)
        expect("No difference", heddle, "replay", trace)

        for sampler in "auto", "signal":
            kernel_row = r"\n +[1-9][\d.]*% +1 .* churn\("
            expect(kernel_row, heddle, "profile", "--sampler", sampler, "-o", profile, app)
            require("app.cu" in json.dumps(json.loads(profile.read_text())), "source lines")
    print(f"ok  {label}: run, check, trace, replay and profile, with {lib}", flush=True)
    return lib


class Trial:
    def __init__(self, arguments: argparse.Namespace, work: Path) -> None:
        self.work = work
        self.is_quick = arguments.build is not None
        self.checkout = work / "checkout"
        self.build: Path = arguments.build or self.checkout / "build"
        self.nvcc: str = arguments.nvcc
        self.defines: list[str] = arguments.D
        self.app = work / "app"

    def compile(self) -> None:
        if not self.checkout.exists():
            run("git", "clone", "--quiet", SOURCE, self.checkout)
        defines = [f"-D{define}" for define in self.defines]
        run("cmake", "-S", self.checkout, "-B", self.build, "-G", "Ninja", *defines)
        run("cmake", "--build", self.build, "--parallel", str(len(os.sched_getaffinity(0))))

    def package(self) -> None:
        source = SOURCE if self.is_quick else self.checkout
        shutil.rmtree(self.build / "dist", ignore_errors=True)
        run(source / "scripts/package.sh", self.build)
        shutil.copytree(self.build / "dist", self.work / "dist")
        run("cmake", "--install", self.build, "--prefix", self.work / "prefix")

    def git(self) -> None:
        settings = ["build-dir=build", *(f"cmake.define.{define}" for define in self.defines)]
        options = [f"--config-settings={setting}" for setting in settings]
        self._pip("git venv", *options, f"git+{self.checkout.as_uri()}")

    def use(self) -> None:
        if not self.is_quick and self.checkout.exists():
            self.checkout.rename(self.work / "moved away")
        libraries = Path(self.nvcc).resolve().parents[1] / "lib"  # for PyPI's nvcc
        run(self.nvcc, "-lineinfo", "-g", f"-L{libraries}", APP, "-o", self.app)
        self._use_prefix()
        self._use_deb(next(self.work.glob("dist/*.deb")))
        self._use_wheel(next(self.work.glob("dist/*.whl")))
        if not self.is_quick:
            self._use_venv("git URL", self.work / "git venv")

    def _pip(self, name: str, *words: str | Path) -> None:
        run(sys.executable, "-m", "venv", "--clear", "--without-pip", self.work / name)
        # One pip serves every environment, which saves seconds for each.
        pip = self.work / "pip/bin/python"
        if self.is_quick:
            pip = self.build / "toolkits/package/bin/python"
        elif not pip.exists():
            run(sys.executable, "-m", "venv", self.work / "pip")
        run(pip, "-m", "pip", "--python", self.work / name / "bin/python", "install", *words)

    def _use_prefix(self) -> None:
        moved, link = self.work / "a moved prefix", self.work / "link to heddle"
        if not moved.exists():
            (self.work / "prefix").rename(moved)
            link.symlink_to(moved / "bin/heddle")
        exercise("cmake --install", link, moved, self.app)
        notices = (moved / "share/doc/heddle/third-party.txt").read_text()
        for name in "llvm-", "libssl", "libopenblas", "libcli11", "nlohmann-json":
            require(re.search(f"^{name}.*=", notices, re.MULTILINE), f"the licence of {name}")

    def _use_deb(self, deb: Path) -> None:
        depends = run("dpkg-deb", "--field", deb, "Depends")
        for name in "libc6", "libstdc++6", "libdw1", "libzstd1":
            require(name in depends, f"the package depends on {depends}, without {name}")
        require(not re.search("cuda|nvidia|llvm", depends), f"the package depends on {depends}")
        control = self.work / "control"
        run("dpkg-deb", "--control", deb, control)
        require(sorted(os.listdir(control)) == ["control", "md5sums"], "no script or trigger")
        paths = [line.split()[1] for line in (control / "md5sums").read_text().splitlines()]
        for path in paths:
            require(path.startswith(("usr/lib/heddle/", "usr/share/")), f"the package has {path}")
        require("usr/share/man/man1/heddle.1.gz" in paths, "a manual page")
        if self.is_quick:
            root = self.work / "root"
            run("dpkg-deb", "--extract", deb, root)
            exercise(".deb, unpacked", root / "usr/bin/heddle", root / "usr/lib/heddle", self.app)
            return
        heddle, home = Path("/usr/bin/heddle"), Path("/usr/lib/heddle")
        require(not home.exists(), "Heddle is installed already; remove it first")
        apt = ["apt-get", "-y", "-o", "DPkg::Lock::Timeout=300"]
        if os.geteuid() != 0:
            apt.insert(0, "sudo")
        run(*apt, "install", deb)
        try:
            exercise(".deb", heddle, home, self.app)
            run(*apt[: apt.index("apt-get")], "/sbin/ldconfig")
            require(str(home) not in run("/sbin/ldconfig", "-p"), "the loader's cache has ours")
        finally:
            run(*apt, "remove", "heddle")
        left = [
            path for path in (heddle, home, *(Path("/", p) for p in paths)) if os.path.lexists(path)
        ]
        require(not left, f"removal left {left}")

    def _use_wheel(self, wheel: Path) -> None:
        require("manylinux" in wheel.name, f"{wheel.name} is not portable")
        with zipfile.ZipFile(wheel) as archive:
            script = archive.read("heddle/lib/libcuda.so")
        require(script == b"INPUT(libcuda.so.1)\n", "the wheel has a second driver")
        venv = self.work / "wheel venv"
        self._pip(venv.name, "--no-index", wheel)
        lib = self._use_venv("wheel", venv)
        loaded = run("ldd", lib.parent / "bin/heddle", *libraries_of(lib))
        for name, path in re.findall(r"(\S+) => (.*) \(0x", loaded):
            is_carried = Path(path).resolve().is_relative_to(venv)
            require(is_carried or BASE_LIBRARY.match(name), f"the wheel needs {path}")

    def _use_venv(self, label: str, venv: Path) -> Path:
        lib = exercise(label, venv / "bin/heddle", venv, self.app)
        python = venv / "bin/python"
        require(run(python, "-m", "heddle", "run", self.app) == AGREES, "python -m heddle")
        code = (
            "import ctypes, heddle; heddle.activate(devices=3); n = ctypes.c_int()\n"
            "ctypes.CDLL('libcuda.so').cuInit(0)\n"
            "ctypes.CDLL('libcuda.so.1').cuDeviceGetCount(ctypes.byref(n)); print(n.value)\n"
            "from importlib.metadata import entry_points; print(*entry_points(group='pytest11'))"
        )
        expect(r"^3\n.*heddle\.pytest_plugin", python, "-c", code)
        return lib


def main() -> None:
    steps = ["compile", "package", "git", "use"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--build",
        type=lambda text: Path(text).resolve(),
        help="take this finished build: nothing is cloned, or installed as root",
    )
    parser.add_argument("--work", type=Path, help="an empty folder to work in, which is kept")
    parser.add_argument("--step", choices=steps, help="only this step, in the folder of --work")
    parser.add_argument("--nvcc", default="nvcc")
    parser.add_argument("-D", action="append", default=[], metavar="NAME=VALUE", help="for CMake")
    arguments = parser.parse_args()
    if arguments.step and not arguments.work:
        parser.error("--step needs --work")
    arguments.nvcc = shutil.which(arguments.nvcc) or parser.error("there is no nvcc; use --nvcc")
    if arguments.build:
        steps = ["package", "use"]
    for name in "LD_LIBRARY_PATH", "LD_AUDIT", "PYTHONPATH":
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(arguments.work or scratch).resolve()
        work.mkdir(parents=True, exist_ok=True)
        os.chdir(work)
        trial = Trial(arguments, work)
        for step in [arguments.step] if arguments.step else steps:
            getattr(trial, step)()


if __name__ == "__main__":
    main()
