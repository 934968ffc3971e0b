// Times cuBLAS and cuFFT against the CPU libraries beneath them, called directly on as many
// threads. docs/cufft.md has the commands.
#include <cublas_v2.h>
#include <cuda_runtime.h>
#include <cufftXt.h>
#include <pocketfft_hdronly.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <thread>
#include <vector>

extern "C" void sgemm_(const char*, const char*, const long*, const long*, const long*,
                       const float*, const float*, const long*, const float*, const long*,
                       const float*, float*, const long*);

void check(int status) {
  if (status != 0) std::exit(1);
}

// The two take turns, with a pause in which the other's threads stop spinning.
template <class Ours, class Direct>
void compare(const char* name, Ours ours, Direct direct, int pause_ms) {
  const auto seconds = [&](auto body) {
    std::this_thread::sleep_for(std::chrono::milliseconds(pause_ms));
    const auto start = std::chrono::steady_clock::now();
    body();
    check(cudaDeviceSynchronize());
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  double best[2] = {1e9, 1e9};
  for (int round = 0; round < 7; ++round) {
    best[0] = std::min(best[0], seconds(ours));
    best[1] = std::min(best[1], seconds(direct));
  }
  std::printf("%s: %.1f ms, and %.1f ms directly\n", name, best[0] * 1e3, best[1] * 1e3);
}

// Managed, so that both sides work on the same memory.
template <class T>
T* array(std::size_t count) {
  T* data = nullptr;
  check(cudaMallocManaged(&data, count * sizeof(T)));
  for (std::size_t i = 0; i < count; ++i) data[i] = T(i % 7);
  return data;
}

// A forward transform of each member of a batch, out of place. In is Real or its complex type.
template <class Real, class In>
void compare_fft(const char* name, std::size_t batch, std::vector<int> sizes) {
  using Complex = std::complex<Real>;
  constexpr bool is_real = sizeof(In) == sizeof(Real), is_double = sizeof(Real) == 8;
  pocketfft::shape_t shape{batch}, axes(sizes.size());
  shape.insert(shape.end(), sizes.begin(), sizes.end());
  std::iota(axes.begin(), axes.end(), 1);
  pocketfft::stride_t in_steps(shape.size()), out_steps(shape.size());
  std::size_t in_count = 1, out_count = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    in_steps[axis] = in_count * sizeof(In);
    out_steps[axis] = out_count * sizeof(Complex);
    in_count *= shape[axis];
    out_count *= is_real && axis == sizes.size() ? (shape[axis] / 2) + 1 : shape[axis];
  }
  In* in = array<In>(in_count);
  Complex *out = array<Complex>(out_count), *expected = array<Complex>(out_count);
  const cufftType type =
      is_real ? (is_double ? CUFFT_D2Z : CUFFT_R2C) : (is_double ? CUFFT_Z2Z : CUFFT_C2C);
  cufftHandle plan;
  check(
      cufftPlanMany(&plan, sizes.size(), sizes.data(), nullptr, 0, 0, nullptr, 0, 0, type, batch));
  const auto direct = [&] {
    const std::size_t threads = std::thread::hardware_concurrency();
    if constexpr (is_real)
      pocketfft::r2c(shape, in_steps, out_steps, axes, true, in, expected, Real(1), threads);
    else
      pocketfft::c2c(shape, in_steps, out_steps, axes, true, in, expected, Real(1), threads);
  };
  compare(name, [&] { check(cufftXtExec(plan, in, out, CUFFT_FORWARD)); }, direct, 10);

  double error = 0, size = 0;
  for (std::size_t i = 0; i < out_count; ++i) {
    error += std::norm(out[i] - expected[i]);
    size += std::norm(expected[i]);
  }
  if (!(std::sqrt(error / size) < 10 * std::numeric_limits<Real>::epsilon())) {
    std::printf("%s: the results differ\n", name);
    std::exit(1);
  }
  check(cufftDestroy(plan));
  for (void* each : std::initializer_list<void*>{in, out, expected}) check(cudaFree(each));
}

int main() {
  const long n = 3072;
  float *a = array<float>(n * n), *b = array<float>(n * n), *c = array<float>(n * n), one = 1,
        zero = 0;
  cublasHandle_t handle;
  check(cublasCreate(&handle));
  compare(
      "SGEMM of 3072^3",
      [&] {
        check(
            cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, a, n, b, n, &zero, c, n));
      },
      [&] { sgemm_("N", "N", &n, &n, &n, &one, a, &n, b, &n, &zero, c, &n); }, 150);

  using Single = std::complex<float>;
  using Double = std::complex<double>;
  compare_fft<double, Double>("2048 Z2Z of 4096", 2048, {4096});
  compare_fft<double, Double>("8 Z2Z of 2^20", 8, {1 << 20});
  compare_fft<float, Single>("32768 C2C of 256", 32768, {256});
  compare_fft<float, Single>("C2C of 2^23", 1, {1 << 23});
  compare_fft<float, Single>("64 C2C of 65537", 64, {65537});
  compare_fft<float, Single>("C2C of 256^3", 1, {256, 256, 256});
  compare_fft<float, float>("R2C of 4096^2", 1, {4096, 4096});
}
