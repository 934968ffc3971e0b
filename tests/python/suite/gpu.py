"""A small client of the driver API. It opens the driver when it is imported, as real ones do."""

from ctypes import CDLL, addressof, byref, c_uint, c_uint64, c_void_p

cuda = CDLL("libcuda.so.1")

PTX = b"""
.version 8.0
.target sm_80
.address_size 64
.entry store(.param .u64 to, .param .u32 delay) {
  .reg .b64 %rd<3>; .reg .b32 %r<3>; .reg .pred %p;
  ld.param.u64 %rd0, [to]; ld.param.u32 %r0, [delay];
  mov.u32 %r1, 1;
again:
  mad.lo.u32 %r1, %r1, %r1, 3;
  setp.ne.u32 %p, %r0, 0; sub.u32 %r0, %r0, 1;
  @%p bra again;
  st.global.u32 [%rd0], %r1;
  ret;
}
.entry spin(.param .u64 flag, .param .u32 unused) {
  .reg .b64 %rd; .reg .b32 %r; .reg .pred %p;
  ld.param.u64 %rd, [flag];
again:
  ld.volatile.global.u32 %r, [%rd];
  setp.eq.u32 %p, %r, 0;
  @%p bra again;
  ret;
}
"""


def ok(result):
    assert result == 0, f"CUDA error {result}"


def made(call, *arguments):
    handle = c_void_p()
    ok(call(byref(handle), *arguments))
    return handle


ok(cuda.cuInit(0))
ok(cuda.cuCtxSetCurrent(made(cuda.cuDevicePrimaryCtxRetain, 0)))
MODULE = made(cuda.cuModuleLoadData, PTX)


def allocate(count):
    return made(cuda.cuMemAlloc_v2, c_uint64(count)).value


def launch(address, delay=0, stream=None, kernel=b"store", module=MODULE):
    """Does not wait. With no delay, `store` stores 1 * 1 + 3."""
    values = c_uint64(address), c_uint(delay)
    pointers = (c_void_p * 2)(*map(addressof, values))
    function = made(cuda.cuModuleGetFunction, module, kernel)
    ok(cuda.cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, pointers, None))


def read(address):
    value = c_uint()
    ok(cuda.cuMemcpyDtoH_v2(byref(value), c_uint64(address), c_uint64(4)))
    return value.value


def works():
    address = allocate(4)
    launch(address)
    return read(address) == 4


def overrun(count, delay=0):
    """Stores just past an allocation of so many bytes."""
    launch(allocate(count) + count, delay)
