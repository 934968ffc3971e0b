// What the libraries ask of the device: each record is the parameter of one launch.
#pragma once

#include <cstddef>
#include <cstdint>

namespace heddle::math {

using Int = std::int64_t;

// Traces hold records, so any change to one, other than a new routine at the end of its list, needs
// a new version.
struct Header {
  enum class Kind : std::int32_t { dense, fourier, random, sparse, direct };
  static constexpr std::int32_t kVersion = 1;

  std::int32_t version = kVersion;
  Kind kind;
};

// The values are those of cudaDataType.
enum class Type : std::int32_t {
  unknown = -1,
  f32 = 0,
  f64 = 1,
  f16 = 2,
  i8 = 3,
  c32 = 4,
  c64 = 5,
  u8 = 8,
  i32 = 10,
  u32 = 12,
  bf16 = 14,
  i64 = 24,
  u64 = 26,
};

// 0 for a type that is not listed.
constexpr Int bytes_of(Type type) {
  using enum Type;
  if (type == i8 || type == u8) return 1;
  if (type == f16 || type == bf16) return 2;
  if (type == f32 || type == i32 || type == u32) return 4;
  if (type == f64 || type == c32 || type == i64 || type == u64) return 8;
  return type == c64 ? 16 : 0;
}
constexpr bool is_complex(Type type) { return type == Type::c32 || type == Type::c64; }
constexpr bool is_double(Type type) { return type == Type::f64 || type == Type::c64; }
// Whether BLAS computes in it.
constexpr bool is_native(Type type) {
  return type == Type::f32 || type == Type::f64 || is_complex(type);
}
constexpr Type real_of(Type type) { return is_double(type) ? Type::f64 : Type::f32; }
constexpr Type complex_of(Type type) { return is_double(type) ? Type::c64 : Type::c32; }

// A matrix by columns. A vector is one row, so `ld` is its increment.
struct Operand {
  std::byte* data = nullptr;
  Int ld = 1;
  Int stride = 0;  // in elements, between the members of a batch
  Type type = Type::unknown;
  std::int32_t by_rows = 0;
};

// A value that the device reads when its turn comes, or else one that the host has read.
struct Scalar {
  const void* pointer = nullptr;
  std::byte value[40] = {};  // rotm's has five numbers
  Type type = Type::unknown;
  std::int32_t unused = 0;
};

// The values of cublasOperation_t. One bit of these two makes a transpose.
enum Op : std::int32_t { kAsItIs, kTransposed, kAdjoint, kConjugated };
constexpr bool transposes(std::int32_t op) { return op == kTransposed || op == kAdjoint; }

// The bits of cublasLtEpilogue_t.
enum Epilogue : std::int32_t {
  kRelu = 2,
  kBias = 4,
  kReluGradient = 8,
  kBiasGradient = 16,
  kGelu = 32,
  kGeluGradient = 64,
  kAuxiliary = 128,
  kBiasGradientA = 256,
  kBiasGradientB = 512,
};

// A call of cuBLAS, cuBLASLt or cuSOLVER. shapes.cpp says which operands each routine has.
struct Dense {
  // clang-format off
  enum class Routine : std::int32_t {
    // Level 1
    amax, amin, asum, nrm2, dot, dotc, axpy, copy, swap, scal, real_scal, rot, real_rot, rotg, rotm,
    rotmg,
    // Level 2
    gemv, gbmv, symv, hemv, hbmv, hpmv, trmv, tbmv, tpmv, trsv, tbsv, tpsv, geru, gerc, syr, her, hpr,
    syr2, her2, hpr2, tpttr, trttp,
    // Level 3
    gemm, matmul, symm, hemm, syrk, herk, syr2k, her2k, syrkx, herkx, trmm, trsm, geam, dgmm,
    // LAPACK
    getrf, getrs, getri, matinv, gesv, potrf, potrs, potri, trtri, geqrf, ungqr, unmqr, gels,
    least_squares, gesvd, gesvdj, heevd, hegvd, geev,
  };
  // clang-format on

  Header header{.kind = Header::Kind::dense};
  Routine routine{};
  Type type = Type::unknown;  // of the arithmetic
  std::int32_t op_a = 0, op_b = 0, upper = 0, right = 0, unit = 0;
  std::int32_t vectors = 0, left_vectors = 0, economy = 0, problem = 1;
  std::int32_t job_u = 'N', job_v = 'N', epilogue = 0;
  std::int32_t lists =
      0;                  // whether a to y are arrays of pointers, one for each member of the batch
  std::int32_t wide = 0;  // whether indices have 64 bits
  Int m = 0, n = 0, k = 0, kl = 0, ku = 0, batch = 1;
  Scalar scalars[2];  // alpha and beta, or a rotation's c and s
  Operand a, b, c, d, x, y, pivots, info, result;
};

// A batch of transforms of cuFFT. Its four axes are the batch and three of the transform's, of
// which the first may have length 1.
struct Fourier {
  struct Array {
    std::byte* data = nullptr;
    Int steps[4] = {};  // in elements
    Type type = Type::unknown;
    std::int32_t unused = 0;
  };

  Header header{.kind = Header::Kind::fourier};
  Int sizes[4] = {};  // beside a real array, a complex one has half of the last, and one more
  Int inverse = 0;
  Array in, out;
};

// Numbers from a generator of cuRAND.
struct Random {
  // The values are those of curandRngType_t.
  enum class Engine : std::int32_t {
    xorwow = 101,
    mrg = 121,
    mtgp = 141,
    mt19937 = 142,
    philox = 161,
    sobol32 = 201,
    scrambled32 = 202,
    sobol64 = 203,
    scrambled64 = 204,
  };
  enum class Law : std::int32_t { bits, uniform, normal, log_normal, poisson, directions };
  using State = std::uint32_t[6];
  static constexpr Int kMaxDimensions = 3667;

  Header header{.kind = Header::Kind::random};
  Engine engine = Engine::xorwow;
  Law law = Law::bits;
  Type type = Type::u32;
  std::int32_t restarts = 1;  // whether the states must first be made from the seed
  std::uint64_t seed = 0, position = 0;
  Int sequences = 1;  // that take turns; or the dimensions
  Int count = 0;
  Int ends_turn =
      0;  // Philox drops the rest of its last four numbers, so that a graph repeats none
  double mean = 0, deviation = 1;
  State* states = nullptr;  // one for each sequence
  std::byte* output = nullptr;

  bool is_quasi() const { return engine >= Engine::sobol32; }
  bool has_64_bits() const { return engine >= Engine::sobol64; }
  bool is_scrambled() const {
    return engine == Engine::scrambled32 || engine == Engine::scrambled64;
  }
  constexpr bool is_twister() const { return engine == Engine::mtgp || engine == Engine::mt19937; }
  // A twister has a state of its own form.
  constexpr std::size_t state_bytes() const {
    return engine == Engine::mt19937 ? 16 + (8192 * 624 * 4)
           : engine == Engine::mtgp  ? 351 * 4
                                     : sequences * sizeof(State);
  }
  // Whether each turn, and each step of `position`, gives two numbers.
  bool makes_pairs() const {
    return engine <= Engine::mrg && (law == Law::normal || law == Law::log_normal);
  }
};

// A sparse vector is a matrix of one row, in COO without `major`.
struct SparseMatrix {
  // The values are those of cusparseFormat_t.
  enum class Format : std::int32_t { none, csr, csc, coo };

  Format format = Format::none;
  std::int32_t base = 0, upper = 0, unit = 0;
  Int rows = 0, columns = 0, count = 0;
  Operand major, minor, values;  // `major` has the offsets, or in COO the rows
};

// A call of cuSPARSE.
struct Sparse {
  enum class Routine : std::int32_t {
    multiply,       // y = alpha op(a) op(x) + beta y
    solve,          // op(a) y = alpha op(x)
    sample,         // c = alpha op(x) op(y) + beta c, where c has elements
    count_product,  // of a b
    product,        // c = alpha a b + beta c
    to_dense,       // y = a
    count_dense,    // of x; also writes the offsets of c
    from_dense,     // c = x
    convert,        // c = a, for those arrays that c has
    sort,           // c, and x with it
    iota,           // y
    gather,         // c from x
    scatter,        // a into y
    check_pivots,   // of c
    factor,         // c = LU, where c has elements
  };

  Header header{.kind = Header::Kind::sparse};
  Routine routine{};
  Type type = Type::unknown;
  std::int32_t op_a = 0, op_b = 0;
  Int n = 1;  // the columns of y, or for `sample` those of op(x)
  Scalar scalars[2];
  SparseMatrix a, b, c;
  Operand x, y;
  Int* result = nullptr;  // a count, or the first zero pivot
};

// Steps of a sparse factorisation of cuSOLVER, for a batch of matrices that have one pattern. The
// arithmetic is in double precision.
struct Direct {
  enum class Method : std::int32_t { cholesky, qr, lu };
  enum Step : std::int32_t {
    kLoad = 1,  // `values`, less the shift on the diagonal
    kFactor = 2,
    kSolve = 4,  // for x, from b
    kFindPivot = 8,
    kGiveDiagonal = 16,  // in x
    kDropColumns = 32,   // the solve does without dependent ones; `result` is the residual's length
    kIterate = 64,       // from b to an eigenvector x; `result` is its eigenvalue
  };
  // Compressed rows, each sorted.
  struct Pattern {
    const int *starts = nullptr, *indices = nullptr;
  };
  struct Report {
    int zero_pivot = -1, is_boosted = 0;
  };
  static constexpr int kShift = INT32_MIN;

  Header header{.kind = Header::Kind::direct};
  Method method{};
  std::int32_t steps = 0;
  Type type = Type::unknown;  // of the program's arrays
  std::int32_t lists = 0;     // whether those are arrays of pointers
  Int rows = 0, columns = 0, count = 0;
  Int entry_count = 0, factor_count = 0, rotation_count = 0;
  Int batch = 1, sides = 1, iterations = 0;
  double tolerance = 0, boost = 0;
  Scalar scalars[1];  // the shift
  // `a` is the ordered matrix, or for Cholesky's method its upper half. The factor is U, R or L +
  // U.
  Pattern a, factor;
  // For each entry of `a`: its place in `values`, the complement of that for a conjugate, or
  // kShift.
  const int* sources = nullptr;
  const int *row_order = nullptr, *column_order = nullptr;
  // For each member: its factor, entries and rotations. If it is null, they last only for this
  // call.
  std::byte* numbers = nullptr;
  Report* reports = nullptr;
  int* is_dropped = nullptr;
  Operand values, b, x, result;

  bool has(int step) const { return (steps & step) != 0; }
  Int number_count() const { return factor_count + entry_count + (2 * rotation_count); }
  Int number_bytes() const { return number_count() * (is_complex(type) ? 16 : 8); }
};

}  // namespace heddle::math
