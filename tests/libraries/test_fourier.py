"""cuFFT."""

import subprocess
import sys
from itertools import product

import numpy as np

from support import BF16, BUILD, Device, Library, Test, random, real_type, stream, wide

fft = Library("libcufft.so.12", "cufft")
PRECISIONS = {np.complex64: ("C2C", "R2C", "C2R"), np.complex128: ("Z2Z", "D2Z", "Z2D")}
SIZES = [
    (1,),
    (2,),
    (49,),
    (97,),
    (4096,),
    (2 * 1009,),
    (1, 6),
    (5, 1),
    (37, 20),
    (6, 1, 7),
    (8, 11, 18),
    (6, 70),
]
# 19 lines fill one or more vectors and part of another. The long lines are cut up, if they have
# factors; some are shared by the three threads, and some are not.
BATCHES = [*product((1, 19), SIZES), *product((1, 3, 4), [(2 * 67 * 75,), (2 * 23 * 47,), (4099,)])]
BATCHES += [(1, (4 * 35 * 37, 2)), (1, (33 * 125,)), (1, (1 << 17,))]


def plan(name, *arguments):
    queue = stream()
    handle = fft.make(name, *arguments, kind=np.int32)
    fft.SetStream(handle, queue)
    return handle


def plain_plan(sizes, kind, batch):
    return plan(
        "PlanMany", len(sizes), np.int32(sizes), None, 0, 0, None, 0, 0, f"CUFFT_{kind}", batch
    )


def device(array):
    return Device(array, "C")


def run_under_heddle(test, options, *names):
    """Runs other tests in a process of their own."""
    command = [BUILD / "bin/heddle", *options, "--", sys.executable, "-B", "-m", "unittest", *names]
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    test.assertEqual(result.returncode, 0, result.stdout + result.stderr)


class InstructionSets(Test):
    def test_narrower_vectors(self):
        for isa in ("avx2", "baseline"):
            run_under_heddle(self, ["run", "--isa", isa], "test_fourier.Transforms")


class Transforms(Test):
    def test_complex(self):
        for (dtype, (kind, _, _)), (batch, sizes) in product(PRECISIONS.items(), BATCHES):
            x, axes = random(dtype, batch, *sizes), range(1, len(sizes) + 1)
            handle, source, out = plain_plan(sizes, kind, batch), device(x), device(x)
            fft[f"Exec{kind}"](handle, source, out, -1)
            self.close(out, np.fft.fftn(wide(x), axes=axes))
            fft[f"Exec{kind}"](handle, source, source, 1)
            self.close(source, np.fft.ifftn(wide(x), axes=axes, norm="forward"))

    def test_real(self):
        for (dtype, (_, forward, inverse)), (batch, sizes) in product(PRECISIONS.items(), BATCHES):
            x, n = random(real_type(dtype), batch, *sizes), sizes[-1]
            spectrum = np.fft.rfftn(wide(x), axes=range(1, len(sizes) + 1))
            plans = [plain_plan(sizes, kind, batch) for kind in (forward, inverse)]
            source, out = device(x), device(np.zeros_like(spectrum, dtype))
            fft[f"Exec{forward}"](plans[0], source, out)
            fft[f"Exec{inverse}"](plans[1], out, source)
            self.close(out, spectrum)
            self.close(source, x * np.prod(sizes))
            padded = np.zeros(spectrum.shape, dtype)
            padded.view(x.dtype)[..., :n] = x
            both = device(padded)
            fft[f"Exec{forward}"](plans[0], both, both)
            self.close(both, spectrum)
            fft[f"Exec{inverse}"](plans[1], both, both)
            self.close(both.get().view(x.dtype)[..., :n], x * np.prod(sizes))

    def test_layouts(self):
        x = random(np.float64, 2, 6, 9, 3)
        out, handle = device(np.zeros((4, 7, 2), complex)), plan("Create")
        source = (np.int64([6, 9]), 3, x[0].size, "CUDA_R_64F")
        target = (np.int64([4, 7]), 2, 1, "CUDA_C_64F")
        fft.XtMakePlanMany(
            handle, 2, np.int64([4, 8]), *source, *target, 2, np.ones(1), "CUDA_C_64F"
        )
        fft.XtExec(handle, device(x), out, -1)
        expected = np.zeros((4, 7, 2), complex)
        expected[:, :5] = np.fft.rfft2(x[:, :4, :8, 0]).transpose(1, 2, 0)
        self.close(out, expected)

    def test_interleaved_in_place(self):
        x, sizes = random(np.float64, 8, 3), np.int32([8])
        both = device(np.concatenate([x, x[:2]]))
        fft.ExecD2Z(
            plan("PlanMany", 1, sizes, sizes, 3, 1, sizes, 3, 1, "CUFFT_D2Z", 3), both, both
        )
        self.close(both.get().ravel().view(complex).reshape(5, 3), np.fft.rfft(x, axis=0))

    def test_real_output_ignores_what_must_be_zero(self):
        for batch, n in ((1, 16), (20, 16), (1, 4096)):
            x, out = random(complex, batch, n // 2 + 1), device(np.zeros((batch, n)))
            fft.ExecZ2D(plain_plan([n], "Z2D", batch), source := device(x), out)
            self.close(out, np.fft.irfft(x, norm="forward"))
            self.close(source, x, roundings=0)

    def test_lines_do_not_mix(self):
        x = random(np.complex64, 20, 64)
        x[3] = np.nan
        fft.ExecC2C(plain_plan([64], "C2C", 20), both := device(x), both, -1)
        self.close(np.delete(both.get(), 3, 0), np.fft.fft(wide(np.delete(x, 3, 0))))

    def test_random_layouts(self):
        """What lies between the output's elements is left alone."""
        chance = np.random.default_rng(2)
        for _ in range(60):
            n, batch = int(chance.choice([5, 16, 40, 1600])), int(chance.choice([1, 2, 17, 35]))
            kind, sides = chance.choice(["Z2Z", "D2Z", "Z2D"]), []
            for letter in kind[::2]:
                count, gap = (
                    n // 2 + 1 if kind != "Z2Z" and letter == "Z" else n,
                    chance.integers(1, 3),
                )
                steps = (gap, count * gap + 3) if chance.random() < 0.5 else (batch * gap, gap)
                places = np.arange(batch)[:, None] * steps[1] + np.arange(count) * steps[0]
                values = random(complex if letter == "Z" else float, places.max() + 2)
                sides.append((values, places, (np.int32([count]), *map(int, steps))))
            (x, read, source), (expected, written, target) = sides
            handle = plan("PlanMany", 1, np.int32([n]), *source, *target, f"CUFFT_{kind}", batch)
            fft.XtExec(handle, device(x), out := device(expected), -1)
            if kind == "Z2D":
                expected[written] = np.fft.irfft(x[read], n, norm="forward")
            else:
                expected[written] = np.fft.fft(x[read])[:, : written.shape[1]]
            self.close(out, expected)

    def test_simple_plans(self):
        for name, sizes, more in (("1d", (24,), (1,)), ("2d", (4, 6), ()), ("3d", (2, 3, 4), ())):
            both = device(x := random(complex, *sizes))
            fft.ExecZ2Z(plan(f"Plan{name}", *sizes, "CUFFT_Z2Z", *more), both, both, -1)
            self.close(both, np.fft.fftn(x))


class Plans(Test):
    def test_16_bits(self):
        def run(name, source, target, x, shape):
            handle, out = plan("Create"), device(np.zeros(shape, x.dtype))
            sides = [(None, 1, 0, f"CUDA_{each}_{name}") for each in (source, target)]
            fft.XtMakePlanMany(
                handle, 2, np.int64([4, 8]), *sides[0], *sides[1], 3, None, f"CUDA_C_{name}"
            )
            fft.XtExec(handle, device(x), out, -1)
            with self.fails("CUFFT_INVALID_PLAN", "another type"):
                fft.ExecC2C(handle, out, out, -1)
            return out

        def pairs(values):
            return np.stack([values.real, values.imag], -1)

        for dtype, name in ((np.float16, "16F"), (BF16, "16BF")):
            x, half = random(dtype, 3, 4, 8, 2), random(dtype, 3, 4, 5, 2)
            self.close(run(name, "C", "C", x, x.shape), pairs(np.fft.fft2(wide(x) @ [1, 1j])))
            self.close(
                run(name, "R", "C", x[..., 0], half.shape), pairs(np.fft.rfft2(wide(x[..., 0])))
            )
            expected = np.fft.irfft2(wide(half) @ [1, 1j], norm="forward")
            self.close(run(name, "C", "R", half, expected.shape), expected)

    def test_properties(self):
        handle, value = plan("Create"), np.zeros(1, np.int64)
        name = "NVFFT_PLAN_PROPERTY_INT64_MAX_NUM_HOST_THREADS"
        fft.SetPlanPropertyInt64(handle, name, 1 << 40)
        fft.GetPlanPropertyInt64(handle, name, value)
        self.assertEqual(value, 1 << 40)
        fft.ResetPlanProperty(handle, name)
        fft.GetPlanPropertyInt64(handle, name, value)
        self.assertEqual(value, 0)
        with self.fails("CUFFT_INVALID_VALUE", "property"):
            fft.SetPlanPropertyInt64(handle, 3, 1)

    def test_errors(self):
        x = device(np.zeros(8, complex))
        with self.fails("CUFFT_INVALID_SIZE"):
            plan("Plan2d", 4, 0, "CUFFT_C2C")
        with self.fails("CUFFT_INVALID_TYPE"):
            plan("Plan1d", 4, 7, 1)
        with self.fails("CUFFT_INVALID_TYPE", "one floating-point precision"):
            sides = (None, 1, 0, "CUDA_R_16F", None, 1, 0, "CUDA_C_32F")
            fft.XtMakePlanMany(plan("Create"), 1, np.int64([8]), *sides, 1, None, "CUDA_C_32F")
        with self.fails("CUFFT_INVALID_PLAN", "not been made"):
            fft.ExecC2C(plan("Create"), x, x, 1)
        with self.fails("CUFFT_INVALID_PLAN", "another type"):
            fft.ExecC2C(plain_plan([4], "Z2Z", 1), x, x, 1)
        with self.fails("CUFFT_INVALID_VALUE", "direction"):
            fft.ExecC2C(plain_plan([4], "C2C", 1), x, x, 0)
