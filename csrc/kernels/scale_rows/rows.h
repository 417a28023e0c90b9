#pragma once

#include <cstdint>

#include "core/dtype.h"

namespace tcmm::scale_rows {

/// Rows are multiples of this many elements, and both matrices start on 32-byte boundaries.
constexpr int kRun = 8;
constexpr int kAlignment = kRun * sizeof(float);

/// `out = in * factors` for contiguous matrices, rounded once.
struct Rows {
  const void* in;
  const float* factors;
  int64_t factor_stride;  ///< 0 if all rows share one
  void* out;
  int64_t count;
  int64_t columns;
  Dtype dtype;   ///< Of `out`: float16 or bfloat16
  bool is_wide;  ///< Whether `in` is float32, and not of that dtype
};

}  // namespace tcmm::scale_rows
