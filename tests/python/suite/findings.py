"""Run by test_plugin.py, which knows how each must end. Each overrun has a size of its own."""

import os
import subprocess
import sys
import unittest
from ctypes import CDLL

import gpu
import pytest


def test_clean():
    assert gpu.works()


def test_overrun():
    gpu.overrun(100)
    gpu.ok(gpu.cuda.cuCtxSynchronize())


def test_same_site_again():
    gpu.overrun(104)


def test_never_waits():
    gpu.overrun(108, delay=50_000_000)


def test_after_never_waits():
    pass


def test_fails_by_itself_too():
    gpu.overrun(112)
    raise KeyError("its own")


def test_skips_afterwards():
    gpu.overrun(116)
    pytest.skip()


@pytest.mark.xfail(strict=True)
def test_known():
    gpu.overrun(120)


@pytest.mark.heddle_unchecked
def test_unchecked():
    gpu.overrun(124)


@pytest.fixture
def bad_setup():
    gpu.overrun(128)


@pytest.fixture
def bad_teardown():
    yield
    gpu.overrun(132)


def test_setup(bad_setup):
    pass


def test_teardown(bad_teardown):
    pass


@pytest.fixture
def being_written():
    address = gpu.allocate(4)
    gpu.launch(address, stream=gpu.made(gpu.cuda.cuStreamCreate, 1))
    return address


def test_race_with_fixture(being_written):
    gpu.read(being_written)


def test_child():
    subprocess.run([sys.executable, "-c", "import gpu; gpu.overrun(136)"], check=True)


@pytest.fixture(scope="module")
def server():
    code = "import gpu, sys\nfor line in sys.stdin: exec(line); print(gpu.works(), flush=True)"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as child:

        def ask(line):
            print(line, file=child.stdin, flush=True)
            assert child.stdout.readline() == "True\n"

        yield ask


@pytest.mark.parametrize("line", ["gpu.overrun(140)", "pass", "gpu.overrun(140) "], ids=list("abc"))
def test_server(server, line):
    server(line)


def test_fault():
    gpu.launch(16)


def test_fault_in_the_runtime():
    runtime = CDLL("libcudart.so.13")
    gpu.launch(16)
    assert runtime.cudaDeviceSynchronize() == 700


def test_after_faults():
    assert CDLL("libcudart.so.13").cudaGetLastError() == 0
    assert gpu.works()


def test_changes_its_surroundings(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name != "PYTEST_CURRENT_TEST":
            monkeypatch.delenv(name)
    gpu.overrun(144)


class Old(unittest.TestCase):
    def test_unittest(self):
        gpu.overrun(148)
