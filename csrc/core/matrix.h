#pragma once

#include <cstdint>

#include "core/dtype.h"
#include "core/portable.h"

namespace tcmm {

/// A TMA tensor map has five dimensions, and the matrix takes two.
constexpr int kBatchDims = 3;

/// One number for each batch dimension. Dimension 0 varies fastest.
template <class T>
struct PerBatchDim {
  T value[kBatchDims];

  TCMM_HOST_DEVICE constexpr T& operator[](int dim) { return value[dim]; }
  TCMM_HOST_DEVICE constexpr const T& operator[](int dim) const { return value[dim]; }
};

using BatchIndex = PerBatchDim<int>;

struct Batch {
  PerBatchDim<int64_t> extent{{1, 1, 1}};

  TCMM_HOST_DEVICE constexpr int64_t count() const { return extent[0] * extent[1] * extent[2]; }

  /// Splits a flat index. A launch never holds 2^31 matrices or more.
  TCMM_HOST_DEVICE constexpr BatchIndex index(uint32_t flat) const {
    const auto inner = static_cast<uint32_t>(extent[0]);
    if (flat < inner) return {{static_cast<int>(flat), 0, 0}};
    const auto middle = static_cast<uint32_t>(extent[1]);
    const uint32_t rest = flat / inner;
    return {{static_cast<int>(flat % inner), static_cast<int>(rest % middle),
             static_cast<int>(rest / middle)}};
  }
};

/// A strided view of a batch of matrices; the problem holds its sizes. Strides count elements and
/// are never negative. A stride of 0 broadcasts.
struct Matrix {
  void* data = nullptr;
  int64_t row_stride = 0;
  int64_t col_stride = 0;
  PerBatchDim<int64_t> batch_stride{};
  Dtype dtype = Dtype::F32;

  /// Optional matrices are absent when `data` is null.
  TCMM_HOST_DEVICE constexpr bool present() const { return data != nullptr; }

  TCMM_HOST_DEVICE constexpr int64_t offset(const BatchIndex& batch) const {
    return batch[0] * batch_stride[0] + batch[1] * batch_stride[1] + batch[2] * batch_stride[2];
  }

  TCMM_HOST_DEVICE constexpr int64_t offset(const BatchIndex& batch, int64_t row,
                                            int64_t col) const {
    return offset(batch) + row * row_stride + col * col_stride;
  }

  TCMM_HOST_DEVICE constexpr Matrix transposed() const {
    return {data, col_stride, row_stride, batch_stride, dtype};
  }
};

}  // namespace tcmm
