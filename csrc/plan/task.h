#pragma once

#include <cstdint>

#include "core/dtype.h"
#include "core/options.h"

namespace tcmm {

/// How an operand, seen as rows by K, lies in memory. A line is a run along its major direction.
struct Access {
  bool k_major = true;
  bool contiguous = true;    ///< Each line has stride 1
  bool aligned = true;       ///< Each line is contiguous and starts on a 16-byte boundary
  bool word_aligned = true;  ///< The same on a 4-byte boundary
  bool far_apart = false;    ///< Gaps between lines stretch a matrix past 2 GB

  bool operator==(const Access&) const = default;
};

/// How much of the epilogue can be applied to accumulators on their way to a half-precision output.
enum class Store : uint8_t {
  Linear,
  Activated,
  General,
  Combining,  ///< General, and reads a further M x N matrix
};

/// All that the choice of a kernel depends on, besides the GPU. It holds no pointer or stride.
struct Task {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  int64_t matrices = 1;
  int64_t a_matrices = 1;  ///< Fewer than `matrices` when broadcast
  int64_t b_matrices = 1;
  Dtype dtype = Dtype::F32;
  Dtype out_dtype = Dtype::F32;
  Access a;
  Access b;
  Store store = Store::Linear;
  bool aligned_output = false;  ///< TMA can write it
  bool gated = false;
  bool slabs = false;  ///< Consecutive matrices of each operand are close enough to copy as one
  Options options;

  bool operator==(const Task&) const = default;
};

}  // namespace tcmm
