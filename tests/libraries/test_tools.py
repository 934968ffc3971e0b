"""The libraries under graphs and Heddle's tools. As a program, this file runs one of its cases."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from faults import LinkTest
from test_blas import H, blas
from test_blas_xt import H as XT
from test_blas_xt import xt
from test_direct import Csr, answer, sp
from test_direct import H as SP
from test_fourier import fft, plain_plan
from test_random import generator, rand
from test_solver import H as SOLVER
from test_solver import solver
from test_sparse import Dense, Sparse, sparse
from test_sparse import H as SPARSE

from support import BUILD, Device, StatusError, Test, cuda, handle_of, stream

HEDDLE = BUILD / "bin/heddle"
CALLS = [
    "curandGenerateUniformDouble",
    "cublasDscal_v2",
    "cusparseSpMV",
    "cusolverDnDpotrf",
    "cufftExecD2Z",
]


class Chain:
    """Each library works on the result of the one before."""

    def __init__(self):
        self.numbers, self.sums, self.spectrum = (
            Dense(np.zeros(2)),
            Dense(np.zeros(4)),
            Device(np.zeros(3, complex)),
        )
        self.matrix = np.array([[9.0, 9], [1, 0], [1, 0], [9, 9]])
        self.thin, self.generator, self.plan = (
            Sparse(self.matrix),
            generator("PSEUDO_DEFAULT"),
            plain_plan([4], "D2Z", 1),
        )
        rand.GenerateSeeds(self.generator)

    def submit(self):
        one, zero = np.ones(1), np.zeros(1)
        rand.GenerateUniformDouble(self.generator, self.numbers, 2)
        blas.Dscal(H, 2, two := np.array(2.0), self.numbers, 1)
        two[...] = np.nan  # it has been read
        sparse.SpMV(
            SPARSE,
            0,
            one,
            self.thin.handle,
            self.numbers.handle,
            zero,
            self.sums.handle,
            "CUDA_R_64F",
            0,
            None,
        )
        solver.Dpotrf(SOLVER, 0, 2, self.sums, 2, None, 0, None)
        fft.ExecD2Z(self.plan, self.sums, self.spectrum)

    def check(self):
        numbers = self.numbers.get()
        square = (self.matrix @ numbers).reshape(2, 2)
        factor = np.linalg.cholesky(square) + np.triu(square, 1)
        np.testing.assert_allclose(self.spectrum.get(), np.fft.rfft(factor.T.ravel()))
        return numbers


def chain():
    work = Chain()
    work.submit()
    work.check()
    blas.Dnrm2(H, 2, work.numbers, 1, norm := np.zeros(1))
    np.testing.assert_allclose(norm, np.linalg.norm(work.numbers.get()))
    matrix, x = np.array([[1.0, 2], [3, 0]]), Device(np.zeros(2))
    answer(sp.Dcsrlsvqr, SP, 2, *Csr(matrix, Device).all, Device([5.0, 3]), 0.25, 1, x)
    np.testing.assert_allclose(x.get(), [1, 2])
    a, c = np.full(1, 2 - 1j), np.ones(1, complex)
    xt.Zgemm(XT, 0, 0, 1, 1, 1, a, a, 1, a, 1, c, c, 1)
    np.testing.assert_allclose(c, a**3 + 1)


def fault():
    one, a = np.ones(1), Device(np.ones((300, 300)))
    blas.Dgemm(H, 0, 0, 300, 300, 300, one, a, 300, 8, 300, one, a, 300)
    try:
        cuda.StreamSynchronize(stream())
    except StatusError as error:
        print(error.args[0])


def bad_index():
    a, out = Sparse(np.ones((2, 2))), Dense(np.zeros((2, 2)))
    a.arrays[1].set([0, 1, 0, 2])
    sparse.SparseToDense(SPARSE, a.handle, out.handle, 0, None)
    out.get()


def reads_output():
    """A kernel branches on memory that only cuBLAS has written."""
    text = b""".version 7.0\n.target sm_70\n.address_size 64
    .entry k(.param .u64 p) { .reg .u64 a; .reg .u32 v; .reg .pred z; ld.param.u64 a, [p];
    ld.global.u32 v, [a+8]; setp.eq.u32 z, v, 77; @z trap; ret; }\0"""
    memory = np.array([cuda.make("MemAlloc", 16)])
    kernel = cuda.make("ModuleGetFunction", cuda.make("ModuleLoadData", text), b"k")
    blas.Dcopy(H, int(sys.argv[2]), ones := Device(np.ones(2)), 1, int(memory[0]), 1)
    cuda.LaunchKernel(kernel, *[1] * 6, 0, stream(), np.array([memory.ctypes.data]), None)
    cuda.StreamSynchronize(stream())
    for address in (ones.address, int(memory[0])):
        cuda.MemFree(address)


def heddle(*words):
    return subprocess.run(
        [HEDDLE, *words], capture_output=True, text=True, timeout=300, check=False
    )


def case(*words):
    return ("--", sys.executable, "-B", __file__, *words)


class Tools(LinkTest, Test):
    def server_command(self):
        return [HEDDLE, "serve"]

    def succeeds(self, *words):
        result = heddle(*words)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result.stdout

    def test_graph(self):
        work, graph = Chain(), np.zeros(1, np.int64)
        cuda.StreamBeginCapture(stream(), 0)
        work.submit()
        with self.fails("CUBLAS_STATUS_EXECUTION_FAILED", "device pointer mode"):
            blas.Dnrm2(H, 2, work.numbers, 1, np.zeros(1))
        cuda.StreamEndCapture(stream(), graph)
        self.close(work.numbers, 0)
        runnable, seen = cuda.make("GraphInstantiateWithFlags", int(graph[0]), 0), set()
        for _ in range(2):
            cuda.GraphLaunch(runnable, stream())
            seen.update(work.check())
        self.assertEqual(len(seen), 4)

    def test_a_call_waits_for_its_stream(self):
        handle, gate, x = handle_of(blas), Device(np.zeros(1, np.int32)), Device([1.0])
        cuda.StreamSynchronize(stream())
        blas.SetStream(handle, queue := cuda.make("StreamCreate", 1))
        cuda.StreamWaitValue32(queue, gate, 1, 0)
        blas.Dscal(handle, 1, np.array(3.0), x, 1)
        x.set([5.0])
        gate.set([1])
        cuda.StreamSynchronize(queue)
        self.close(x, 15)

    def test_trace_and_replay(self):
        self.succeeds("trace", "--buffers", "-o", self.folder / "trace", *case("chain"))
        shown = self.succeeds("show", self.folder / "trace")
        launches = "\n".join(line for line in shown.splitlines() if "cuLaunchKernel" in line)
        self.assertEqual(re.findall("|".join(CALLS), launches), CALLS)
        self.assertRegex(launches, r"cublasDscal_v2\(handle=\d+, n=2, alpha=2, x=0x\w+, incx=1\)")
        self.assertRegex(launches, r"cusparseSpMV\(handle=\d+, transa=0, alpha=1, .* beta=0, ")
        shown = json.loads(self.succeeds("show", "--json", self.folder / "trace"))
        given = {
            c.get("kernel"): c.get("library_arguments") for c in shown["processes"][0]["calls"]
        }
        self.assertEqual([given["cusolverSpDcsrlsvqr"][k] for k in ("nnz", "tol")], [3, 0.25])
        self.assertEqual(given["cublasXtZgemm"]["alpha"], [2, -1])
        self.succeeds("replay", self.folder / "trace")

    def test_remote(self):
        self.succeeds(
            "run", "--remote", self.server().address, "--keys", self.keys / "client", *case("chain")
        )

    def test_a_bad_address_fails_the_context(self):
        result = heddle("run", *case("fault"))
        self.assertEqual(result.stdout, "700\n", result.stderr)
        self.assertIn("cublasDgemm_v2 touched memory that is not mapped", result.stderr)
        self.assertIn("has an index outside its matrix", heddle("run", *case("bad_index")).stderr)

    def test_the_checker_sees_what_was_written(self):
        self.succeeds("check", *case("reads_output", "2"))
        self.assertIn(
            "uninitialized: read of 4 bytes at offset 8",
            heddle("check", *case("reads_output", "1")).stderr,
        )

    def test_the_launcher_overrides_any_path(self):
        files = sorted(
            each.name
            for each in (BUILD / "lib").glob("lib*.so.*")
            if re.match("lib(cu[^d]|nccl)", each.name)
        )
        code = f"import ctypes; [ctypes.CDLL('/nowhere/' + f) for f in {files}]"
        code += "; print(open('/proc/self/maps').read())"
        mapped = {Path(word) for word in self.succeeds("run", sys.executable, "-c", code).split()}
        self.assertEqual({(BUILD / "lib" / each).resolve() for each in files} - mapped, set())
        self.assertIn("libcublas.so.12", files)


if __name__ == "__main__":
    {each.__name__: each for each in (chain, fault, bad_index, reads_output)}[sys.argv[1]]()
