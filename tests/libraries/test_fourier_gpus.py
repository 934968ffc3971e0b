"""cuFFT's plans for several GPUs. The layouts are those of "Multiple GPU Data Organization" in its
manual. A device may be named twice, so these run with any number of them."""

import contextlib
import ctypes

import numpy as np
from test_fourier import device, fft, plain_plan, plan, run_under_heddle
from test_fourier_callbacks import Module

from support import CONSTANTS, Test, cuda, random, stream, wide


class Parts(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_int),
        ("count", ctypes.c_int),
        ("devices", ctypes.c_int * 64),
        ("data", ctypes.c_uint64 * 64),
        ("size", ctypes.c_size_t * 64),
    )


class Descriptor(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_int),
        ("parts", ctypes.POINTER(Parts)),
        ("library", ctypes.c_int),
        ("format", ctypes.c_int),
    )


def devices(count):
    stream()
    return np.arange(count, dtype=np.int32)[::-1] % cuda.make("DeviceGetCount", kind=np.int32)


def spread_plan(gpus, sizes, kind, batch=1, layout=(None, 0, 0, None, 0, 0)):
    handle, work = plan("Create"), np.ones(gpus + 1, np.int64)
    fft.XtSetGPUs(handle, gpus, devices(gpus))
    fft.MakePlanMany(handle, len(sizes), np.int32(sizes), *layout, f"CUFFT_{kind}", batch, work)
    assert list(work) == [0] * gpus + [1]
    return handle


class Spread:
    def __init__(self, handle, form="INPLACE", values=None):
        self.plan, self.address = handle, np.zeros(1, np.int64)
        fft.XtMalloc(handle, self.address, f"CUFFT_XT_FORMAT_{form}")
        self.address = int(self.address[0])
        self.descriptor = Descriptor.from_address(self.address)
        self.parts = self.descriptor.parts.contents
        if values is not None:
            fft.XtMemcpy(handle, self.address, values, "CUFFT_COPY_HOST_TO_DEVICE")

    def part(self, gpu, like):
        values = np.empty(like.shape, like.dtype)
        assert values.nbytes <= self.parts.size[gpu]
        cuda.MemcpyDtoH(values, self.parts.data[gpu], values.nbytes)
        return values

    def whole(self, like):
        values = np.zeros(like.shape, like.dtype)
        fft.XtMemcpy(self.plan, values, self.address, "CUFFT_COPY_DEVICE_TO_HOST")
        return values

    def transform(self, direction=-1):
        fft.XtExecDescriptor(self.plan, self.address, self.address, direction)


@contextlib.contextmanager
def current(ordinal):
    cuda.CtxPushCurrent(cuda.make("DevicePrimaryCtxRetain", int(ordinal)))
    yield
    cuda.make("CtxPopCurrent")


class Layouts(Test):
    def has_parts(self, data, form, parts):
        self.assertEqual(data.descriptor.format, CONSTANTS[f"CUFFT_XT_FORMAT_{form}"])
        self.assertEqual(data.parts.devices[: data.parts.count], list(devices(len(parts))))
        for gpu, expected in enumerate(parts):
            self.close(data.part(gpu, expected), expected)


class OneTransform(Layouts):
    def test_planes(self):
        for gpus, sizes in ((2, (33, 35)), (3, (32, 34, 3))):
            x, handle = random(complex, *sizes), spread_plan(gpus, sizes, "Z2Z")
            data, natural, spectrum = Spread(handle, values=x), Spread(handle), np.fft.fftn(x)
            self.has_parts(data, "INPLACE", np.array_split(x, gpus))
            for gpu, ordinal in enumerate(devices(gpus)):
                owner = cuda.make(
                    "PointerGetAttribute",
                    "CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL",
                    data.parts.data[gpu],
                    kind=np.int32,
                )
                self.assertEqual(owner, ordinal)
            data.transform()
            self.has_parts(data, "INPLACE_SHUFFLED", np.array_split(spectrum, gpus, axis=1))
            self.close(data.whole(x), spectrum)
            fft.XtMemcpy(handle, natural.address, data.address, "CUFFT_COPY_DEVICE_TO_DEVICE")
            self.has_parts(natural, "INPLACE", np.array_split(spectrum, gpus))
            data.transform(1)
            self.has_parts(data, "INPLACE", np.array_split(x * x.size, gpus))
            for each in (data, natural):
                fft.XtFree(each.address)

    def test_real(self):
        padded = random(float, 32, 42)
        data, spectrum = (
            Spread(spread_plan(2, (32, 40), "D2Z"), values=padded),
            np.fft.rfft2(padded[:, :40]),
        )
        fft.XtExecDescriptorD2Z(data.plan, data.address, data.address)
        self.has_parts(data, "INPLACE_SHUFFLED", np.array_split(spectrum, 2, axis=1))
        fft.XtExecDescriptorZ2D(spread_plan(2, (32, 40), "Z2D"), data.address, data.address)
        self.close(data.whole(padded)[:, :40], padded[:, :40] * 32 * 40)

    def test_line(self):
        for gpus, n in ((2, 64), (4, 2048), (16, 1024)):
            x, handle, factors = (
                random(complex, n),
                spread_plan(gpus, [n], "Z2Z"),
                np.zeros(12, int),
            )
            fft.XtQueryPlan(handle, factors, "CUFFT_QUERY_1D_FACTORS")
            size, strings, string, substring, first, second = factors[:6]
            self.assertEqual([size, strings * string, first * second], [n] * 3)
            self.assertEqual(list(factors[6:10] + 1), list(factors[2:6]))
            self.assertEqual(list(1 << factors[10:].view(np.int32)), list(factors[2:6]))
            place = np.arange(n)
            order = place % substring + place // string * substring
            order += place // substring % second * first
            for form in ("INPLACE", "1D_INPUT_SHUFFLED"):
                data = Spread(handle, form, x)
                if form == "INPLACE":
                    self.has_parts(data, form, np.split(x, gpus))
                data.transform()
                self.has_parts(data, "INPLACE_SHUFFLED", np.split(np.fft.fft(x)[order], gpus))
                self.close(data.whole(x), np.fft.fft(x))
            with self.fails("CUFFT_INVALID_TYPE", "shuffled"):
                data.transform(1)


class Batches(Layouts):
    def test_complex(self):
        for gpus, batch in ((2, 5), (3, 2)):
            x = random(complex, batch, 3, 5)
            data = Spread(spread_plan(gpus, (3, 5), "Z2Z", batch), values=x)
            data.transform()
            self.close(data.whole(x), np.fft.fft2(x))
            self.has_parts(data, "INPLACE", np.array_split(np.fft.fft2(x), gpus))

    def test_real_out_of_place(self):
        x, handle = random(np.float32, 5, 12), spread_plan(2, [12], "R2C", 5)
        source, out = Spread(handle, "INPUT", x), Spread(handle, "OUTPUT")
        fft.XtExecDescriptorR2C(handle, source.address, out.address)
        self.close(out.whole(np.zeros((5, 7), np.complex64)), np.fft.rfft(wide(x)))
        with self.fails("CUFFT_INVALID_VALUE", "has 144 bytes, and the plan needs"):
            source.transform()

    def test_only_reals_are_laid_out_otherwise_in_place(self):
        x, handle = random(np.float32, 5, 12), spread_plan(2, [12], "R2C", 5)
        source, out, padded = Spread(handle, "INPUT", x), Spread(handle), Spread(handle)
        fft.XtExecDescriptorR2C(handle, source.address, out.address)
        self.close(out.whole(np.zeros((5, 7), np.complex64)), np.fft.rfft(wide(x)))
        with self.fails("CUFFT_INVALID_TYPE", "in place"):
            fft.XtExecDescriptorR2C(handle, padded.address, out.address)
        with self.fails("CUFFT_INVALID_TYPE", "in place"):
            fft.XtExecDescriptorC2R(spread_plan(2, [12], "C2R", 5), out.address, padded.address)

    def test_callbacks(self):
        x, modules = random(complex, 4, 6), {}
        data = Spread(spread_plan(2, [6], "Z2Z", 4), values=x)
        for ordinal in set(devices(2)):
            with current(ordinal):
                modules[ordinal] = Module(3)
        functions = np.int64([modules[each].functions["loadZ"] for each in devices(2)])
        infos = [device(np.full((2, 6), each, np.float32)) for each in (2, 4)]
        addresses = np.int64([each.address for each in infos])
        fft.XtSetCallback(data.plan, functions, "CUFFT_CB_LD_COMPLEX_DOUBLE", addresses)
        data.transform()
        self.close(data.whole(x), np.fft.fft(x * [[2], [2], [4], [4]]))
        for each in modules.values():
            cuda.ModuleUnload(each.handle)


class BadPlans(Test):
    def test_plans(self):
        with self.fails("CUFFT_INVALID_PLAN", "has been made"):
            fft.XtSetGPUs(plain_plan([64], "C2C", 1), 2, devices(2))
        for count in (1, 17):
            with self.fails("CUFFT_INVALID_VALUE", "number of GPUs"):
                fft.XtSetGPUs(plan("Create"), count, devices(count))
        with self.fails("CUFFT_INVALID_DEVICE", "no device 99", "--devices"):
            fft.XtSetGPUs(plan("Create"), 2, np.int32([0, 99]))
        for bad in (
            (2, [32], "C2C"),
            (2, [96], "C2C"),
            (3, [64], "C2C"),
            (2, [64], "R2C"),
            (2, [1], "C2C"),
        ):
            with self.fails("CUFFT_INVALID_SIZE", "power of two"):
                spread_plan(*bad)
        with self.fails("CUFFT_INVALID_SIZE", "at least 32"):
            spread_plan(2, [32, 31], "C2C")
        for batch in (1, 4):
            with self.fails("CUFFT_NOT_SUPPORTED", "layout"):
                spread_plan(2, [64], "C2C", batch, (np.int32([64]), 4, 1) * 2)

    def test_descriptors(self):
        handle = spread_plan(2, [32, 32], "C2C")
        data, other = Spread(handle), Spread(handle)
        with self.fails("CUFFT_INVALID_PLAN", "several GPUs"):
            fft.ExecC2C(handle, 8, 8, -1)
        with self.fails("CUFFT_INVALID_PLAN", "one GPU"):
            Spread(plain_plan([64], "C2C", 1))
        with self.fails("CUFFT_INVALID_PLAN", "one line"):
            fft.XtQueryPlan(handle, np.zeros(12), 0)
        with self.fails("CUFFT_INVALID_VALUE", "format"):
            Spread(handle, "1D_INPUT_SHUFFLED")
        with self.fails("CUFFT_INVALID_VALUE", "type of copy"):
            fft.XtMemcpy(handle, data.address, other.address, 3)
        with self.fails("CUFFT_NOT_SUPPORTED", "in place"):
            fft.XtExecDescriptorC2C(handle, data.address, other.address, -1)
        with self.fails("CUFFT_INVALID_VALUE", "not for the plan's GPUs"):
            fft.XtExecDescriptor(spread_plan(3, [32, 32], "C2C"), data.address, data.address, -1)
        with self.fails("CUFFT_INVALID_VALUE", "the plan needs"):
            fft.XtExecDescriptor(spread_plan(2, [64, 32], "C2C"), data.address, data.address, -1)
        fft.XtFree(data.address)
        with self.fails("CUFFT_INVALID_VALUE", "has been freed"):
            fft.XtFree(data.address)


class SeveralDevices(Test):
    def test_with_three(self):
        names = ("test_fourier_gpus.OneTransform", "test_fourier_gpus.Batches")
        run_under_heddle(self, ["run", "--devices", "3"], *names)
