// The sizes of an array's elements.
#pragma once

#include "api/cuda_types.h"

namespace heddle::api {

// An element of such a format is a block of 4 x 4 texels.
constexpr bool is_block_compressed(CUarray_format format) {
  return format >= CU_AD_FORMAT_BC1_UNORM && format <= CU_AD_FORMAT_BC7_UNORM_SRGB;
}

// 0 for a video format, whose planes differ.
constexpr size_t element_bytes(const CUDA_ARRAY3D_DESCRIPTOR& array) {
  if (array.Format >= CU_AD_FORMAT_UNORM_INT8X1 && array.Format <= CU_AD_FORMAT_SNORM_INT16X4) {
    constexpr size_t kNormalized[] = {1, 2, 4, 2, 4, 8};
    return kNormalized[(array.Format - CU_AD_FORMAT_UNORM_INT8X1) % 6];
  }
  switch (array.Format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8: return array.NumChannels;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF: return size_t{2} * array.NumChannels;
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT: return size_t{4} * array.NumChannels;
    case CU_AD_FORMAT_UNORM_INT_101010_2: return 4;
    case CU_AD_FORMAT_BC1_UNORM:
    case CU_AD_FORMAT_BC1_UNORM_SRGB:
    case CU_AD_FORMAT_BC4_UNORM:
    case CU_AD_FORMAT_BC4_SNORM: return 8;
    default: return is_block_compressed(array.Format) ? 16 : 0;
  }
}

// The elements that hold a length of `texels`.
constexpr size_t elements_along(const CUDA_ARRAY3D_DESCRIPTOR& array, size_t texels) {
  return is_block_compressed(array.Format) ? (texels + 3) / 4 : texels;
}

// One slice of an array, as copies count it.
constexpr size_t row_bytes(const CUDA_ARRAY3D_DESCRIPTOR& array) {
  return elements_along(array, array.Width) * element_bytes(array);
}
constexpr size_t row_count(const CUDA_ARRAY3D_DESCRIPTOR& array) {
  return array.Height == 0 ? 1 : elements_along(array, array.Height);
}

}  // namespace heddle::api
