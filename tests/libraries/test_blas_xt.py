"""cuBLASXt, with operands on the host and on the device."""

import itertools

import numpy as np

from support import TYPES, Device, Library, Test, cuda, random, real_type, scalar, stream, wide

xt = Library("libcublas.so.13", "cublasXt")
H = xt.make("Create")
xt.DeviceSelect(H, 1, np.zeros(1, np.int32))
INVALID = "CUBLAS_STATUS_INVALID_VALUE"
M, N = 7, 5


class Matrix:
    """With two rows to spare, which no call may change."""

    def __init__(self, dtype, rows, columns, on_device):
        self.first = random(dtype, rows + 2, columns) + 3 * np.eye(rows + 2, columns, dtype=dtype)
        self.value = wide(self.first[:-2])
        self.array = Device(self.first) if on_device else np.array(self.first, order="F")
        cuda.StreamSynchronize(stream())
        self.arguments = (self.array, rows + 2)

    def with_value(self, value):
        return np.vstack([value, self.first[-2:]])


class Routines(Test):
    def check(self, name, modes, shapes, formula, letters="SDCZ", real=""):
        """`formula` takes alpha, beta and the matrices, of which the last is the output."""
        for letter, odd in itertools.product(letters, (0, 1)):
            dtype = TYPES[letter]
            alpha, beta = (
                scalar(real_type(dtype) if word in real else dtype, value)
                for word, value in (("alpha", 2 - 1j), ("beta", 0.5 + 1j))
            )
            *ins, out = all_ = [Matrix(dtype, *s, i % 2 == odd) for i, s in enumerate(shapes)]
            arguments = [word for each in ins for word in each.arguments]
            if name == "spmm":
                arguments[:2] = [ins[0].first.T[np.triu_indices(M)]]
            more = [] if name.startswith("tr") else [beta]
            xt[letter + name](H, *modes, alpha, *arguments, *more, *out.arguments)
            expected = formula(alpha, beta, *(each.value for each in all_))
            with self.subTest(letter + name):
                self.close(out.array, out.with_value(expected))

    def test_gemm(self):
        shapes = [(3, M), (3, N), (M, N)]
        self.check(
            "gemm", (2, 0, M, N, 3), shapes, lambda s, t, a, b, c: s * a.conj().T @ b + t * c
        )

    def test_symmetric_factors(self):
        def product(turn):
            def formula(s, t, a, b, c):
                half = np.tril(a, -1) + np.diag(np.diag(a)) / 2
                return s * (half + turn(half).T) @ b + t * c

            return formula

        shapes = [(M, M), (M, N), (M, N)]
        for name in ("symm", "spmm"):
            self.check(name, (0, 0, M, N), shapes, product(np.array))
        self.check("hemm", (0, 0, M, N), shapes, product(np.conj), "CZ")

    def test_updates(self):
        def update(turn, is_twice):
            def formula(s, t, a, *rest):
                term, c = s * a @ turn((a, *rest)[-2]).T, rest[-1]
                total = term + is_twice * turn(term).T + t * c
                np.fill_diagonal(total, (np.diag(total) + turn(np.diag(total))) / 2)
                return np.triu(total) + np.tril(c, -1)

            return formula

        for name, factors in (("rk", 1), ("r2k", 2), ("rkx", 2)):
            shapes, modes = [(M, N)] * factors + [(M, M)], (1, 0, M, N)
            self.check("sy" + name, modes, shapes, update(np.array, name == "r2k"))
            real = "alpha beta" if name == "rk" else "beta"
            self.check("he" + name, modes, shapes, update(np.conj, name == "r2k"), "CZ", real)

    def test_triangles(self):
        modes, shapes = (1, 1, 0, 0, M, N), [(N, N), (M, N), (M, N)]
        self.check("trmm", modes, shapes, lambda s, _, a, b, __: s * b @ np.triu(a))
        self.check("trsm", modes, shapes[:2], lambda s, _, a, b: s * b @ np.linalg.inv(np.triu(a)))

    def test_settings(self):
        found = np.zeros(1, np.int32)
        for name, first, second in (("BlockDim", 1024, 64), ("PinningMemMode", 0, 1)):
            for expected in (first, second):
                xt["Get" + name](H, found)
                self.assertEqual(found, expected)
                xt["Set" + name](H, second)
        xt.GetNumBoards(2, np.zeros(2, np.int32), found)
        self.assertEqual(found, 1)

    def test_bad_arguments(self):
        one = np.ones(4)
        with self.fails(INVALID, "a device is 9"):
            xt.DeviceSelect(H, 1, np.array([9], np.int32))
        with self.fails(INVALID, "at least 1"):
            xt.SetBlockDim(H, 0)
        with self.fails(INVALID, "ratio"):
            xt.SetCpuRatio(H, 0, 0, 1.5)
        with self.fails(INVALID, "lda is 1"):
            xt.Dgemm(H, 0, 0, 2, 2, 2, one, one, 1, one, 2, one, one, 2)
        with self.fails("CUBLAS_STATUS_ALLOC_FAILED", "larger than any memory"):
            xt.Dgemm(H, 0, 0, 2**40, 1, 2**40, one, one, 2**40, one, 2**40, one, one, 2**40)
