"""cuFFT's callbacks, of both kinds. NVRTC compiles them."""

import contextlib
import ctypes
import functools
import os
import subprocess
from itertools import product
from pathlib import Path

import numpy as np
from faults import LinkTest
from test_fourier import PRECISIONS, device, fft, plain_plan, plan, run_under_heddle

from support import (
    BUILD,
    CONSTANTS,
    StatusError,
    Test,
    cuda,
    random,
    real_type,
    standard_error,
    stream,
    wide,
)

TOOLKIT = Path(os.environ["HEDDLE_TEST_LIB13"])
# NVRTC opens the first by its name alone.
_, NVRTC = (ctypes.CDLL(TOOLKIT / each) for each in ("libnvrtc-builtins.so.13.0", "libnvrtc.so.13"))
KINDS = {"C": "COMPLEX", "Z": "COMPLEX_DOUBLE", "R": "REAL", "D": "REAL_DOUBLE"}
# A load multiplies by the weight at its offset. A store divides by it, and multiplies by `gain`.
SOURCE = """
__device__ float gain = GAIN;
template <class T> __device__ T times(T x, float by) { x.x *= by; x.y *= by; return x; }
__device__ float times(float x, float by) { return x * by; }
__device__ double times(double x, float by) { return x * by; }
#define BOTH(T, letter)                                                                        \\
  __device__ T load##letter(void* in, unsigned long long at, void* info, void*) {              \\
    return times(((T*)in)[at], ((float*)info)[at]);                                            \\
  }                                                                                            \\
  __device__ void store##letter(void* out, unsigned long long at, T x, void* info, void*) {    \\
    ((T*)out)[at] = times(x, gain / ((float*)info)[at]);                                       \\
  }                                                                                            \\
  __device__ auto load##letter##_address = load##letter;                                       \\
  __device__ auto store##letter##_address = store##letter;
BOTH(float2, C) BOTH(double2, Z) BOTH(float, R) BOTH(double, D)
namespace outer { namespace inner {
__device__ float2 through_shared(void* in, unsigned long long at, void*, void* shared) {
  volatile float* own = (float*)shared + 4096 - 1 - threadIdx.x;
  *own = ((float*)in)[at];
  return {0, *own};
}
} }
__device__ auto through_shared_address = outer::inner::through_shared;
"""
NAMES = [side + letter for side in ("load", "store") for letter in "CZRD"]
NAMES.append("outer::inner::through_shared")


@functools.cache
def compiled(output, gain=1):
    options = [b"-arch=compute_75", b"-DGAIN=%d" % gain] + [b"-dlto"] * (output == "LTOIR")
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    NVRTC.nvrtcCreateProgram(ctypes.byref(program), SOURCE.encode(), b"callbacks.cu", 0, None, None)
    listed = (ctypes.c_char_p * len(options))(*options)
    assert NVRTC.nvrtcCompileProgram(program, len(options), listed) == 0
    NVRTC[f"nvrtcGet{output}Size"](program, ctypes.byref(size))
    NVRTC[f"nvrtcGet{output}"](program, image := ctypes.create_string_buffer(size.value))
    return image.raw


class Module:
    """The callbacks in the current context. No two that stay loaded may have the same gain."""

    def __init__(self, gain):
        self.handle, self.functions = cuda.make("ModuleLoadData", compiled("PTX", gain)), {}
        for name in NAMES:
            address = self.variable(f"{name.split('::')[-1]}_address".encode())
            self.functions[name] = cuda.make("MemcpyDtoH", address, 8)

    def variable(self, name):
        return cuda.make("ModuleGetGlobal", None, self.handle, name)


@functools.cache
def module():
    stream()
    return Module(1)


def kind_of(name):
    return f"CUFFT_CB_{'ST' if name.startswith('store') else 'LD'}_{KINDS.get(name[-1], 'COMPLEX')}"


def set_legacy(handle, name, info=None, source=None):
    function = np.int64([(source or module()).functions[name]])
    fft.XtSetCallback(handle, function, kind_of(name), info and np.int64([info.address]))


def set_lto(handle, name, info=None, kind=None):
    image, infos = compiled("LTOIR"), info and np.int64([info.address])
    fft.XtSetJITCallback(handle, name.encode(), image, len(image), kind or kind_of(name), infos)


def plan_with(is_lto, callbacks, sizes, kind, batch, layout=(None, 0, 0, None, 0, 0)):
    handle = plan("Create")
    for name, info in callbacks.items() if is_lto else ():
        set_lto(handle, name, info)
    fft.MakePlanMany(handle, len(sizes), np.int32(sizes), *layout, f"CUFFT_{kind}", batch, None)
    for name, info in () if is_lto else callbacks.items():
        set_legacy(handle, name, info)
    return handle


def weights(*shape):
    """Powers of two, so that dividing by them is exact."""
    return (2.0 ** np.round(2 * random(float, *shape))).astype(np.float32)


class Callbacks(Test):
    def test_each_type(self):
        for is_lto, (dtype, kinds), sides in product(
            (False, True), PRECISIONS.items(), (["load"], ["store"], ["load", "store"])
        ):
            shapes = [(3, 5, 30), (3, 5, 16)]
            cases = zip(
                kinds,
                [np.fft.fft2, np.fft.rfft2, lambda x: np.fft.irfft2(x, norm="forward")],
                [(0, 0), (0, 1), (1, 0)],
                strict=True,
            )
            for kind, transform, halved in cases:
                types = [dtype if letter in "CZ" else real_type(dtype) for letter in kind[::2]]
                x = random(types[0], *shapes[halved[0]])
                factors = {
                    side: weights(*shapes[each]) if side in sides else 1
                    for side, each in zip(("load", "store"), halved, strict=True)
                }
                names = {"load": kind[0], "store": kind[2]}
                callbacks = {side + names[side]: device(factors[side]) for side in sides}
                handle = plan_with(is_lto, callbacks, [5, 30], kind, 3)
                out = device(np.zeros(shapes[halved[1]], types[1]))
                fft.XtExec(handle, device(x), out, -1)
                self.close(out, transform(wide(x) * factors["load"]) / factors["store"])
                fft.Destroy(handle)

    def test_offsets_follow_the_layout(self):
        x, y = random(complex, 2, 3, 5, 140, 2), random(complex, 2, 4, 131, 2)
        before, after = weights(*x.shape), weights(*y.shape)
        layout = (np.int32([3, 5, 140]), 2, x[0].size, np.int32([2, 4, 131]), 2, 1)
        callbacks = {"loadZ": device(before), "storeZ": device(after)}
        handle = plan_with(False, callbacks, [2, 3, 130], "Z2Z", 2, layout)
        fft.ExecZ2Z(handle, device(x), out := device(y), -1)
        spectrum = np.fft.fftn((x * before)[:, :2, :3, :130, 0], axes=(1, 2, 3))
        y[:, :3, :130] = spectrum.transpose(1, 2, 3, 0) / after[:, :3, :130]
        self.close(out, y)

    def test_real_in_place_is_padded(self):
        x, before = random(float, 3, 10), weights(3, 10)
        handle = plan_with(True, {"loadD": device(before)}, [8], "D2Z", 3)
        fft.ExecD2Z(handle, both := device(x), both)
        self.close(both.get().view(complex), np.fft.rfft((x * before)[:, :8]))

    def test_shared_memory(self):
        for is_lto in (False, True):
            handle = plan_with(is_lto, {NAMES[-1]: None}, [300], "C2C", 1)
            fft.XtSetCallbackSharedSize(handle, "CUFFT_CB_LD_COMPLEX", 16384)
            out = device(np.zeros(300, np.complex64))
            fft.ExecC2C(handle, device(x := random(np.float32, 300)), out, -1)
            self.close(out, np.fft.fft(1j * wide(x)))

    def test_a_callback_sees_its_own_module(self):
        module()
        other, x, ones = Module(3), random(complex, 8), device(np.ones(8, np.float32))
        handle, out = plain_plan([8], "Z2Z", 1), device(x)
        set_legacy(handle, "storeZ", ones, other)
        for gain in (3, 5):
            fft.ExecZ2Z(handle, device(x), out, -1)
            self.close(out, gain * np.fft.fft(x))
            cuda.MemcpyHtoDAsync(other.variable(b"gain"), np.float32([5]), 4, stream())
        fft.XtClearCallback(handle, "CUFFT_CB_ST_COMPLEX_DOUBLE")
        fft.ExecZ2Z(handle, device(x), out, -1)
        self.close(out, np.fft.fft(x))
        cuda.ModuleUnload(other.handle)

    def test_graph(self):
        for is_lto in (False, True):
            before, after, graph = weights(16), weights(16), np.zeros(1, np.int64)
            callbacks = {"loadZ": device(before), "storeZ": device(after)}
            handle, both = (
                plan_with(is_lto, callbacks, [16], "Z2Z", 1),
                device(np.ones(16, complex)),
            )
            cuda.StreamBeginCapture(stream(), 0)
            fft.ExecZ2Z(handle, both, both, -1)
            cuda.StreamEndCapture(stream(), graph)
            self.close(both, 1)
            for _ in range(2):
                both.set(x := random(complex, 16))
                cuda.GraphLaunch(cuda.make("GraphInstantiateWithFlags", int(graph[0]), 0), stream())
                self.close(both, np.fft.fft(x * before) / after)


class BadCallbacks(Test):
    @contextlib.contextmanager
    def driver_refuses(self, words):
        """Only the driver knows which functions there are, so the line is its own."""
        with standard_error() as lines, self.assertRaises(StatusError) as caught:
            yield
        self.assertEqual(caught.exception.args[0], CONSTANTS["CUFFT_INVALID_VALUE"])
        self.assertEqual([words in line for line in lines], [True], lines)

    def test_legacy(self):
        handle, load = plain_plan([8], "C2C", 1), "CUFFT_CB_LD_COMPLEX"
        with self.fails("CUFFT_INVALID_PLAN", "not been made"):
            set_legacy(plan("Create"), "loadC")
        with self.fails("CUFFT_INVALID_TYPE", "plan's output"):
            set_legacy(handle, "storeR")
        with self.fails("CUFFT_INVALID_TYPE", "no type of callback 8"):
            fft.XtClearCallback(handle, "CUFFT_CB_UNDEFINED")
        with self.fails("CUFFT_INVALID_VALUE", "null"):
            fft.XtSetCallback(handle, None, load, None)
        with self.driver_refuses("no device function"):
            fft.XtSetCallback(handle, np.int64([0x7F0012345678]), load, None)
        with self.fails("CUFFT_INVALID_PLAN", "no callback"):
            fft.XtSetCallbackSharedSize(handle, load, 16)
        twins = [Module(3), Module(3)]
        with self.driver_refuses("loaded twice"):
            set_legacy(handle, "loadC", source=twins[0])
        for twin in twins:
            cuda.ModuleUnload(twin.handle)
        with self.driver_refuses("no device function"):
            set_legacy(handle, "loadC", source=twins[0])
        fft.ExecC2C(handle, both := device(x := random(np.complex64, 8)), both, -1)
        self.close(both, np.fft.fft(wide(x)))
        set_legacy(handle, "loadC")
        with self.fails("CUFFT_ALLOC_FAILED", "16384"):
            fft.XtSetCallbackSharedSize(handle, load, 16385)

    def test_lto(self):
        with self.fails("CUFFT_INVALID_PLAN", "has been made"):
            set_lto(plain_plan([8], "C2C", 1), "loadC")
        for name in ("", "a::", "1a", "f(); trap", "a::" * 11 + "f", "a" * 1025):
            with self.fails("CUFFT_INVALID_VALUE", "plain C++ function"):
                set_lto(plan("Create"), name, kind="CUFFT_CB_LD_COMPLEX")
        with self.fails("CUFFT_NVJITLINK_FAILURE", "must define missing"):
            set_lto(plan("Create"), "missing")
        with self.fails("CUFFT_NVJITLINK_FAILURE", "must define f"):
            fft.XtSetJITCallback(plan("Create"), b"f", bytes(range(64)), 64, 0, None)
        with self.fails("CUFFT_INVALID_TYPE", "plan's input"):
            plan_with(True, {"loadC": None}, [8], "R2C", 1)


class Tools(LinkTest, Test):
    CASES = tuple(
        f"test_fourier_callbacks.Callbacks.test_{name}"
        for name in ("a_callback_sees_its_own_module", "real_in_place_is_padded", "graph")
    )

    def server_command(self):
        return [BUILD / "bin/heddle", "serve"]

    def test_remote(self):
        options = ["run", "--remote", self.server().address, "--keys", self.keys / "client"]
        run_under_heddle(self, options, *self.CASES, "test_fourier_gpus.OneTransform.test_planes")

    def test_trace_and_replay(self):
        run_under_heddle(self, ["trace", "--buffers", "-o", self.folder / "trace"], *self.CASES)
        command = [BUILD / "bin/heddle", "replay", self.folder / "trace"]
        result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
