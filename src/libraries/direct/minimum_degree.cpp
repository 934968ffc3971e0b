// The only user of Eigen, whose headers are slow to compile.
#define EIGEN_MPL2_ONLY
#define EIGEN_DONT_VECTORIZE
#include <Eigen/OrderingMethods>

#include "libraries/direct/patterns.h"

namespace heddle::libraries::direct {

Ints approximate_minimum_degree(const Pattern& symmetric) {
  const int size = symmetric.rows();
  Eigen::SparseMatrix<float> matrix(size, size);
  matrix.resizeNonZeros(std::ssize(symmetric.indices));
  std::ranges::copy(symmetric.starts, matrix.outerIndexPtr());
  std::ranges::copy(symmetric.indices, matrix.innerIndexPtr());
  std::fill_n(matrix.valuePtr(), symmetric.indices.size(), 1.0F);
  Eigen::AMDOrdering<int>::PermutationType order;
  Eigen::AMDOrdering<int>()(matrix.selfadjointView<Eigen::Lower>(), order);
  return {order.indices().data(), order.indices().data() + size};
}

}  // namespace heddle::libraries::direct
