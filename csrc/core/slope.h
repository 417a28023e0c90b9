#pragma once

#include <cstdint>

#include "core/activation.h"
#include "core/portable.h"

namespace tcmm {

/// The backward pass of `activation(z) * up`, as the epilogue of the product that gives that
/// value's gradient. The product is first rounded to the output's dtype, as if it had been stored:
///
///     out     = product * up * activation'(z)
///     up_grad = product * activation(z)
///
/// Each matrix is contiguous and 16-byte aligned, with the output's shape and dtype.
struct Slope {
  const void* z = nullptr;
  const void* up = nullptr;  ///< Optional, along with `up_grad`
  void* up_grad = nullptr;
  /// Optional: `partial_sum_rows(m)` x N. Its columns add up to those of `out` before it is
  /// rounded, which is a bias's gradient.
  float* partial_sums = nullptr;
  Activation activation = Activation::None;
};

/// Each of the four warps that share 128 rows writes one.
TCMM_HOST_DEVICE constexpr int64_t partial_sum_rows(int64_t m) { return 4 * ceil_div(m, 128); }

}  // namespace tcmm
