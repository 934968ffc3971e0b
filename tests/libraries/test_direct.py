"""cusolverSp and cusolverRf, against NumPy's dense algebra."""

import ctypes
import itertools

import numpy as np
from test_random import captured

from support import (
    RANDOM,
    TYPES,
    Complex32,
    Complex64,
    Device,
    Library,
    StatusError,
    Test,
    cuda,
    handle_of,
    random,
    real_type,
    stream,
    wide,
)

sp = Library("libcusolver.so.12", "cusolverSp")
rf = Library("libcusolver.so.12", "cusolverRf")
sparse = Library("libcusparse.so.12", "cusparse")
H = handle_of(sp)
INVALID = "CUSOLVER_STATUS_INVALID_VALUE"
SIDES = {"Host": np.array, "": Device}
KINDS = list(itertools.product(TYPES.items(), SIDES.items()))


def ints(values):
    return np.array(values, np.int32)


def described(base):
    descriptor = sparse.make("CreateMatDescr")
    sparse.SetMatIndexBase(descriptor, base)
    return descriptor


def compressed(matrix, base=0, pattern=None):
    """Values, offsets and indices. A row's elements are in no order."""
    rows, columns = np.nonzero(matrix if pattern is None else pattern)
    order = np.lexsort((columns * 7 % 11, rows))
    offsets = np.searchsorted(rows, np.arange(len(matrix) + 1))
    return matrix[rows, columns][order], ints(offsets + base), ints(columns[order] + base)


def expanded(shape, values, offsets, indices, base=0):
    matrix = np.zeros(shape, values.dtype)
    matrix[np.repeat(np.arange(shape[0]), np.diff(offsets)), indices - base] = values
    return matrix


class Csr:
    """`all` has the arguments from nnz to the indices, and `pattern` those without the values."""

    def __init__(self, matrix, place=np.array, base=0):
        values, offsets, indices = compressed(matrix, base)
        self.nnz, self.arrays = len(values), [place(each) for each in (values, offsets, indices)]
        self.all = (self.nnz, described(base), *self.arrays)
        self.pattern = (*self.all[:2], *self.all[3:])


def thin(dtype, m, n=None):
    """Well conditioned, and with its large elements off the diagonal."""
    n = n or m
    matrix = random(dtype, m, n) * (RANDOM.random((m, n)) < 3 / n)
    matrix[RANDOM.permutation(m)[:n], np.arange(n)] = 6
    return matrix


def definite(dtype, n):
    half = np.tril(random(dtype, n, n) * (RANDOM.random((n, n)) < 4 / n), -1)
    return half + half.conj().T + 8 * np.eye(n, dtype=dtype)


def by_value(letter, number):
    if letter in "SD":
        return float(np.real(number))
    return {"C": Complex32, "Z": Complex64}[letter](np.real(number), np.imag(number))


def answer(call, *arguments):
    call(*arguments, found := ints([77]))
    return int(found[0])


def fill(pattern):
    """The elements of the Cholesky factor."""
    filled = pattern | np.eye(len(pattern), dtype=bool)
    for i in range(len(filled)):
        later = i + 1 + np.flatnonzero(filled[i + 1 :, i])
        filled[np.ix_(later, later)] = True
    return np.tril(filled).sum()


class Orderings(Test):
    def order(self, name, matrix):
        p, options = ints([0] * len(matrix)), [None] * (name == "metisnd")
        sp[f"Xcsr{name}Host"](H, len(matrix), *Csr(matrix, base=1).pattern, *options, p)
        self.assertEqual(sorted(p), list(range(len(matrix))))
        return (matrix + matrix.T)[np.ix_(p, p)] != 0

    def test_rcm_finds_the_band_of_each_component(self):
        paths, mixed = np.eye(60, k=1), RANDOM.permutation(60)
        paths[[20, 21, 40]] = 0
        rows, columns = np.nonzero(self.order("symrcm", paths[np.ix_(mixed, mixed)]))
        self.assertEqual(set(rows - columns), {-1, 1})

    def test_the_others_avoid_fill(self):
        tree, line = np.zeros((80, 80)), np.eye(16, k=1)
        tree[np.arange(1, 80), np.arange(79) // 3] = 1
        grid = np.kron(line, np.eye(16)) + np.kron(np.eye(16), line)
        for name in ("symamd", "symmdq", "metisnd"):
            self.assertLess(fill(self.order(name, tree)), 1.1 * (80 + 79))  # the least possible
            self.assertLess(fill(self.order(name, grid)), 0.6 * fill(grid + grid.T != 0))

    def test_symmetry(self):
        matrix = definite(float, 20)
        for expected in (1, 0):
            nnz, descriptor, offsets, indices = Csr(matrix, base=1).pattern
            arguments = (H, 20, nnz, descriptor, offsets, offsets[1:], indices)
            self.assertEqual(answer(sp.XcsrissymHost, *arguments), expected)
            matrix[tuple(np.argwhere(np.tril(matrix, -1))[0])] = 0

    def test_zero_free_diagonal(self):
        for letter, dtype in TYPES.items():
            matrix, p = thin(dtype, 40), ints([0] * 40)
            for expected in (40, 39):
                values, offsets, indices = compressed(matrix, 0, matrix + np.eye(40))
                arguments = (H, 40, len(values), described(0), values, offsets, indices, p)
                self.assertEqual(answer(sp[letter + "csrzfdHost"], *arguments), expected)
                self.assertEqual(sorted(p), list(range(40)))
                self.assertEqual(np.count_nonzero(np.diag(matrix[p])), expected)
                matrix[:, 7] = 0

    def test_permute(self):
        matrix = thin(float, 12, 9)
        a, p, q = Csr(matrix, base=1), ints(RANDOM.permutation(12)), ints(RANDOM.permutation(9))
        sp.XcsrpermHost(H, 12, 9, *a.pattern, p, q, moved := ints(range(100, 100 + a.nnz)), None)
        result = expanded((12, 9), a.arrays[0][moved - 100], *a.arrays[1:], 1)
        np.testing.assert_equal(result, matrix[np.ix_(p, q)])
        with self.fails(INVALID, "q must have each number"):
            sp.XcsrpermHost(H, 12, 9, *a.pattern, p, ints([0] * 9), moved, None)


class Solvers(Test):
    def solve(self, name, matrix, place=np.array, reorder=0, tolerance=0.0):
        n = len(matrix)
        b, x = random(matrix.dtype, n), place(np.zeros(n, matrix.dtype))
        a = Csr(matrix, place, reorder % 2)
        return answer(sp[name], H, n, *a.all, place(b), tolerance, reorder, x), x, b

    def test_systems(self):
        for ((letter, dtype), (side, place)), reorder in itertools.product(KINDS, range(4)):
            for method in ("chol", "qr", "lu")[: 3 if side else 2]:
                name = f"{letter}csrlsv{method}{side}"
                given = matrix = (definite if method == "chol" else thin)(dtype, 50)
                if method == "chol":  # the upper half does not count
                    given = matrix + np.eye(50, k=3, dtype=dtype)
                with self.subTest(name, reorder=reorder):
                    singularity, x, b = self.solve(name, given, place, reorder)
                    self.assertEqual(singularity, -1)
                    self.close(x, np.linalg.solve(wide(matrix), b))

    def test_singularity(self):
        dependent, empty, indefinite = thin(float, 20), thin(float, 20), definite(float, 20)
        dependent[:, 11] = dependent[:, 3] - dependent[:, 5] / 3
        empty[:, 4] = 0
        indefinite[13, 13] = -1
        for name, place in (("qr", Device), ("qrHost", np.array), ("luHost", np.array)):
            self.assertEqual(self.solve("Dcsrlsv" + name, dependent, place, 0, 1e-12)[0], 11)
            self.assertEqual(self.solve("Dcsrlsv" + name, empty, place)[0], 4)
        self.assertEqual(self.solve("Dcsrlsvchol", indefinite, Device)[0], 13)

    def test_least_squares(self):
        for (letter, dtype), dead in itertools.product(TYPES.items(), ([], [2, 9])):
            matrix, b, x = thin(dtype, 30, 14), random(dtype, 30), np.zeros(14, dtype)
            matrix[:, dead] = matrix[:, [0, 4][: len(dead)]] * 2
            rank, p, norm = ints([0]), ints([0] * 14), np.zeros(1, real_type(dtype))
            sp[letter + "csrlsqvqrHost"](H, 30, 14, *Csr(matrix).all, b, 1e-6, rank, x, p, norm)
            live = [column for column in range(14) if column not in dead]
            self.assertEqual((rank[0], list(p)), (len(live), live + dead))
            expected, squares = np.linalg.lstsq(wide(matrix[:, live]), b, rcond=None)[:2]
            self.close(x[p], [*expected, *[0] * len(dead)])
            self.close(norm, np.sqrt(squares))

    def test_eigenpairs(self):
        for (letter, dtype), (side, place) in KINDS:
            matrix = np.triu(thin(dtype, 12), 1) / 4 + np.diag(np.arange(12)).astype(dtype)
            for shift in (4.2 + 0.1j, 4):
                mu, x = place(np.zeros(1, dtype)), place(np.zeros(12, dtype))
                start = (by_value(letter, shift), place(random(dtype, 12)))
                sp[f"{letter}csreigvsi{side}"](H, 12, *Csr(matrix, place).all, *start, 99, 0, mu, x)
                self.close(mu, 4)
                self.close(matrix @ wide(x), 4 * wide(x), dtype)
                self.close(np.linalg.norm(wide(x)), 1, dtype)

    def test_bad_arguments(self):
        def attempt(n=2, nnz=2, kind=0, offsets=(0, 1, 2), indices=(0, 1), reorder=0, x=True):
            sparse.SetMatType(descriptor := described(0), kind)
            arrays = (np.ones(2), ints(offsets), ints(indices), np.ones(2))
            solution = np.ones(2) if x else None
            answer(sp.DcsrlsvqrHost, H, n, nnz, descriptor, *arrays, 0, reorder, solution)

        attempt()
        for words, changes in (
            ("a size is -1", {"n": -1}),
            ("check nnz", {"nnz": 1}),
            ("check nnz", {"offsets": (1, 2, 3)}),
            ("row 0", {"offsets": (0, 5, 2)}),
            ("an index is 2", {"indices": (0, 2)}),
            ("reorder is 4", {"reorder": 4}),
            ("solution is null", {"x": False}),
        ):
            with self.fails(INVALID, words):
                attempt(**changes)
        with self.fails("CUSOLVER_STATUS_MATRIX_TYPE_NOT_SUPPORTED"):
            attempt(kind=1)


class Steps(Test):
    def analyze(self, method, letter, side, sizes, a):
        info, room = sp.make(f"CreateCsr{method}Info{side}"), np.zeros(2, np.int64)
        self.addCleanup(sp[f"DestroyCsr{method}Info{side}"], info)
        sp[f"Xcsr{method}Analysis{side}"](H, *sizes, *a.pattern, info)
        sp[f"{letter}csr{method}BufferInfo{side}"](H, *sizes, *a.all, info, room, room[1:])
        return info

    def test_cholesky(self):
        for (letter, dtype), (side, place) in KINDS:
            matrix, b, x = definite(dtype, 40), random(dtype, 40), place(np.zeros(40, dtype))
            info = self.analyze("chol", letter, side, [40], Csr(matrix, place))
            for scale in (1, 4):
                sp[f"{letter}csrcholFactor{side}"](H, 40, *Csr(matrix * scale, place).all, info, 0)
                sp[f"{letter}csrcholSolve{side}"](H, 40, place(b), x, info, None)
                self.close(x, np.linalg.solve(wide(matrix) * scale, b))
            pivots = 2 * np.diag(np.linalg.cholesky(wide(matrix))).real
            for tolerance, expected in ((1e-9, -1), (pivots.min() + 1e-5, pivots.argmin())):
                found = answer(sp[f"{letter}csrcholZeroPivot{side}"], H, info, tolerance)
                self.assertEqual(found, expected)
            if not side:
                sp[letter + "csrcholDiag"](H, info, out := Device(np.zeros(40, real_type(dtype))))
                self.close(out, pivots)

    def test_qr(self):
        for (letter, dtype), (side, place) in KINDS:
            matrix, b = thin(dtype, 33, 20), random(dtype, 33)
            a, shift = Csr(matrix, place, 1), 0.5 + 0.25j * (letter in "CZ")
            info = self.analyze("qr", letter, side, [33, 20], a)
            x, y = (place(np.zeros(20, dtype)) for _ in range(2))
            sp[f"{letter}csrqrSetup{side}"](H, 33, 20, *a.all, by_value(letter, shift), info)
            for vectors in ((None, None), (place(b), None), (None, x)):  # these only factor
                sp[f"{letter}csrqrFactor{side}"](H, 33, 20, a.nnz, *vectors, info, None)
                self.close(x, 0)
            sp[f"{letter}csrqrFactor{side}"](H, 33, 20, a.nnz, place(b), x, info, None)
            sp[f"{letter}csrqrSolve{side}"](H, 33, 20, place(2 * b), y, info, None)
            self.assertEqual(answer(sp[f"{letter}csrqrZeroPivot{side}"], H, info, 1e-6), -1)
            expected = np.linalg.lstsq(matrix - shift * np.eye(33, 20), b, rcond=None)[0]
            expected = expected if letter in "CZ" else expected.real
            self.close(x, expected)
            self.close(y, 2 * expected)

    def test_a_batch_of_qr(self):
        for letter, dtype in TYPES.items():
            first, info = thin(dtype, 25, 18), sp.make("CreateCsrqrInfo")
            batch = [first + (first != 0) * random(dtype, 25, 18) for _ in range(40)]
            a, b = Csr(first, Device), random(dtype, 25, 40)
            sp.XcsrqrAnalysisBatched(H, 25, 18, *a.pattern, info)
            values = Device(np.concatenate([compressed(each, 0, first)[0] for each in batch]))
            arrays = (values, *a.all[3:], Device(b), x := Device(np.zeros((18, 40), dtype)))
            sp[letter + "csrqrsvBatched"](H, 25, 18, *a.all[:2], *arrays, 40, info, None)
            pairs = zip(batch, b.T, strict=True)
            self.close(x.get().T, [np.linalg.lstsq(wide(m), v, rcond=None)[0] for m, v in pairs])

    def test_lu(self):
        for (letter, dtype), threshold in itertools.product(TYPES.items(), (1, 0.01)):
            matrix = thin(dtype, 30) + np.eye(30, dtype=dtype) * (threshold < 1) * 30
            matrix[29, 0] = 50
            a, b, x = Csr(matrix), random(dtype, 30), np.zeros(30, dtype)
            info, counts = self.analyze("lu", letter, "Host", [30], a), ints([0, 0])
            sp[letter + "csrluFactorHost"](H, 30, *a.all, info, threshold, None)
            sp[letter + "csrluSolveHost"](H, 30, b, x, info, None)
            self.close(x, np.linalg.solve(wide(matrix), b), roundings=300)
            sp.XcsrluNnzHost(H, counts, counts[1:], info)
            p, q = ints([0] * 30), ints([0] * 30)
            parts = [(np.zeros(n, dtype), ints([0] * 31), ints([0] * n)) for n in counts]
            arrays = (described(0), *parts[0], described(1), *parts[1])
            sp[letter + "csrluExtractHost"](H, p, q, *arrays, info, None)
            lower, upper = (expanded((30, 30), *parts[base], base) for base in (0, 1))
            self.close(np.triu(lower) + np.tril(upper, -1), 0)
            self.close((lower + np.eye(30)) @ upper, matrix[np.ix_(p, q)], dtype)
            self.assertEqual(p[0], 29 if threshold == 1 else 0)
            self.assertEqual(abs(lower).max() <= 1, threshold == 1)

    def test_a_graph_factors_the_values_of_its_time(self):
        matrix, b, x = definite(float, 9), Device(np.ones(9)), Device(np.zeros(9))
        info = self.analyze("chol", "D", "", [9], a := Csr(matrix, Device))

        def work():
            sp.DcsrcholFactor(H, 9, *a.all, info, None)
            sp.DcsrcholSolve(H, 9, b, x, info, None)
            with self.fails("CUSOLVER_STATUS_EXECUTION_FAILED", "cannot be captured"):
                answer(sp.Dcsrlsvchol, H, 9, *a.all, b, 0, 0, x)

        graph = captured(work)
        a.arrays[0].set(3 * a.arrays[0].host)
        cuda.GraphLaunch(graph, stream())
        self.close(x, np.linalg.solve(3 * matrix, np.ones(9)))

    def test_misuse(self):
        a, b = Csr(definite(float, 5)), np.ones(5)
        with self.fails(INVALID, "first be analysed"):
            sp.DcsrcholFactorHost(H, 5, *a.all, sp.make("CreateCsrcholInfoHost"), None)
        info = self.analyze("chol", "D", "Host", [5], a)
        with self.fails(INVALID, "first be factored"):
            sp.DcsrcholSolveHost(H, 5, b, b, info, None)
        sp.DcsrcholFactorHost(H, 5, *a.all, info, None)
        for name, n, words in (
            ("DcsrcholSolveHost", 4, "was 5"),
            ("ScsrcholSolveHost", 5, "another type"),
            ("DcsrcholSolve", 5, "another family"),
            ("DcsrluSolveHost", 5, "another family"),
        ):
            with self.fails(INVALID, words):
                sp[name](H, n, b, b, info, None)
        with self.fails(INVALID, "m is 3"):
            self.analyze("qr", "D", "Host", [3, 5], Csr(np.ones((3, 5))))


def in_null_stream(array):
    """cusolverRf has no other."""
    placed = Device(array)
    cuda.StreamSynchronize(stream())
    return placed


def result(array):
    cuda.StreamSynchronize(None)
    return array.get()


def counted(matrix, by_columns=0, place=np.array, pattern=None):
    if by_columns:
        matrix, pattern = matrix.T, None if pattern is None else pattern.T
    values, offsets, indices = compressed(matrix, 0, pattern)
    return len(values), place(offsets), place(indices), place(values)


def lent(call, handle, n, parts, by_columns=0):
    out = np.zeros((parts, 4, 1), np.int64)
    call(handle, *out.reshape(-1, 1))
    for count, *addresses in out[..., 0].tolist():
        offsets, indices, values = (
            np.frombuffer(ctypes.string_at(address, size * np.dtype(kind).itemsize), kind)
            for address, size, kind in zip(addresses, (n + 1, count, count), "iid", strict=True)
        )
        matrix = expanded((n, n), values, offsets, indices)
        yield matrix.T if by_columns else matrix


class Refactoring(Test):
    N = 24

    def setUp(self):
        n, self.handle = self.N, rf.make("Create")
        self.addCleanup(rf.Destroy, self.handle)
        self.lower = np.tril(definite(float, n), -1) / 2 + np.eye(n)
        self.upper = np.triu(definite(float, n))
        self.p, self.q = ints(RANDOM.permutation(n)), ints(RANDOM.permutation(n))
        self.matrix = np.zeros((n, n))
        self.matrix[np.ix_(self.p, self.q)] = self.lower @ self.upper

    def changed(self):
        """Its factors have elements that the first one's lack."""
        return self.matrix + (self.matrix != 0) * random(float, self.N, self.N) / 4

    def set_up(self, lower, upper, side="Host", by_columns=0):
        place = np.array if side == "Host" else in_null_stream
        arrays = [
            x for each in (self.matrix, lower, upper) for x in counted(each, by_columns, place)
        ]
        rf["Setup" + side](self.N, *arrays, place(self.p), place(self.q), self.handle)
        rf.Analyze(self.handle)

    def reset(self, matrix, by_columns=0):
        arrays = counted(matrix, by_columns, in_null_stream, self.matrix)
        rf.ResetValues(self.N, *arrays, *map(in_null_stream, (self.p, self.q)), self.handle)

    def check_solve(self, matrix):
        b = random(float, self.N + 2, 3)
        orders = map(in_null_stream, (self.p, self.q))
        rf.Solve(self.handle, *orders, 3, None, self.N, x := in_null_stream(b), self.N + 2)
        self.close(result(x), np.vstack([np.linalg.solve(matrix, b[:-2]), b[-2:]]))

    def test_every_format(self):
        eye, pivots = np.eye(self.N), np.diag(self.upper)
        for side, by_columns, unit in itertools.product(("Host", "Device"), (0, 1), range(4)):
            lower, upper = self.lower, self.upper
            if unit % 2:
                lower, upper = lower * pivots, upper / pivots[:, None]
            assumed = (eye * (unit == 2), eye * (unit == 3))
            rf.SetMatrixFormat(self.handle, by_columns, unit)
            self.set_up(lower - assumed[0], upper - assumed[1], side, by_columns)
            self.check_solve(self.matrix)
            self.reset(matrix := self.changed(), by_columns)
            rf.Refactor(self.handle)
            self.check_solve(matrix)
            ordered = matrix[np.ix_(self.p, self.q)]
            parts = list(lent(rf.ExtractSplitFactorsHost, self.handle, self.N, 2, by_columns))
            self.close((parts[0] + assumed[0]) @ (parts[1] + assumed[1]), ordered)
            self.close(np.diag(parts[unit % 2]), float(unit < 2))
            (both,) = lent(rf.ExtractBundledFactorsHost, self.handle, self.N, 1, by_columns)
            self.close((np.tril(both, -1) + eye) @ np.triu(both), ordered)

    def test_the_factors_on_the_device(self):
        self.set_up(self.lower, self.upper)
        rf.AccessBundledFactorsDevice(self.handle, *(out := np.zeros((4, 1), np.int64)))
        count, *addresses = out[:, 0].tolist()
        arrays = (ints([0] * (self.N + 1)), ints([0] * count), np.zeros(count))
        for array, address in zip(arrays, addresses, strict=True):
            cuda.MemcpyDtoH(array, address, array.nbytes)
        both = expanded((self.N, self.N), arrays[2], *arrays[:2])
        self.close(both, np.tril(self.lower, -1) + self.upper)

    def test_zero_pivots_and_boosts(self):
        self.set_up(self.lower, self.upper)
        matrix, place = self.matrix.copy(), (self.p[0], self.q[0])
        matrix[place] = 1e-9
        self.reset(matrix)
        rf.SetNumericProperties(self.handle, 1e-8, 0)
        with self.fails("CUSOLVER_STATUS_ZERO_PIVOT", "pivot 0"):
            rf.Refactor(self.handle)
        self.assertEqual(answer(rf.GetNumericBoostReport, self.handle), 0)
        rf.SetNumericProperties(self.handle, 1e-8, 5)
        rf.Refactor(self.handle)
        self.assertEqual(answer(rf.GetNumericBoostReport, self.handle), 1)
        matrix[place] = 5
        self.check_solve(matrix)

    def test_batches(self):
        def check(batch, expected):
            rf.BatchRefactor(self.handle)
            positions, b = ints([7] * 3), random(float, 3, self.N)
            try:
                rf.BatchZeroPivot(self.handle, positions)
                self.assertEqual(max(expected), -1)
            except StatusError as error:
                self.assertEqual((error.args[0], max(expected)), (10, 0))
            self.assertEqual(list(positions), expected)
            xs = [in_null_stream(each) for each in b]
            addresses = in_null_stream([x.address for x in xs])
            rf.BatchSolve(self.handle, None, None, 1, None, self.N, addresses, self.N)
            for i in (0, 2):
                self.close(result(xs[i]), np.linalg.solve(batch[i], b[i]))

        batch = [self.changed() for _ in range(3)]
        values = [counted(each)[3] for each in batch]
        pattern, factors = counted(self.matrix)[:3], (*counted(self.lower), *counted(self.upper))
        addresses = np.array([each.ctypes.data for each in values])
        rf.BatchSetupHost(3, self.N, *pattern, addresses, *factors, self.p, self.q, self.handle)
        rf.BatchAnalyze(self.handle)
        check(batch, [-1] * 3)
        batch = [self.changed() for _ in range(3)]
        batch[1][self.p[0], self.q[0]] = 0
        addresses = [counted(each, 0, in_null_stream, self.matrix)[3].address for each in batch]
        arrays = (pattern[0], None, None, in_null_stream(addresses), None, None)
        rf.BatchResetValues(3, self.N, *arrays, self.handle)
        check(batch, [-1, 0, -1])
        with self.fails(INVALID, "set up for a batch"):
            rf.Refactor(self.handle)

    def test_options_and_misuse(self):
        pair, reals = ints([7, 7]), np.zeros(2)
        rf.GetAlgs(self.handle, pair, pair[1:])
        self.assertEqual(list(pair), [0, 1])
        rf.SetNumericProperties(self.handle, 0.5, 2)
        rf.GetNumericProperties(self.handle, reals, reals[1:])
        self.assertEqual(list(reals), [0.5, 2])
        with self.fails(INVALID, "at most 3"):
            rf.SetMatrixFormat(self.handle, 0, 4)
        with self.fails(INVALID, "set up"):
            rf.Refactor(self.handle)
        with self.fails(INVALID, "L has an element"):
            self.set_up(self.upper, self.lower)
        self.set_up(self.lower, self.upper)
        self.reset(self.matrix)
        with self.fails(INVALID, "first be factored"):
            self.check_solve(self.matrix)
