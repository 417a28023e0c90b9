#pragma once

#include <cstdint>

#include "core/epilogue.h"
#include "core/matrix.h"
#include "core/options.h"

namespace tcmm {

/// The limit on each of M, N, K and the number of matrices, so that tile coordinates fit an int.
constexpr int64_t kMaxExtent = (int64_t{1} << 31) - 1024;

/// out = epilogue(a @ b), for each matrix of a batch. Any of the sizes may be 0.
struct Problem {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  Batch batch;
  Matrix a;    ///< M x K
  Matrix b;    ///< K x N, of a's dtype
  Matrix out;  ///< M x N, of a's or the accumulator's dtype, with no self-overlap
  Epilogue epilogue;

  /// A gated product takes `a @ up` as the epilogue's multiplier.
  bool gated = false;
  Matrix up;          ///< K x N
  Matrix up_product;  ///< Optional M x N output that keeps `a @ up` for the backward pass

  Options options;
  bool transposed = false;  ///< Set by the planner when it computes the transpose instead
};

}  // namespace tcmm
