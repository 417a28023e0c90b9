#pragma once

#include <cstdint>

#include "core/dtype.h"
#include "core/options.h"
#include "core/packed.h"
#include "core/scales.h"

namespace tcmm {

/// How an operand, seen as rows by K, lies in memory. A line is a run of elements along its major
/// dimension: a row if it is K-major, else a column.
struct Access {
  bool k_major = true;
  bool contiguous = true;    ///< Each line has stride 1
  bool aligned = true;       ///< Each line is contiguous and starts on a 16-byte boundary
  bool word_aligned = true;  ///< The same on a 4-byte boundary
  bool far_apart = false;    ///< Gaps between lines stretch a matrix past 2 GB

  bool operator==(const Access&) const = default;
};

/// What the output and its epilogue require of a kernel.
struct OutputAccess {
  /// Whether the epilogue can run in registers. A half-precision output with contiguous rows may
  /// have any activation, if TMA can write what is kept for the backward pass. A float32 output, or
  /// one matrix to add, needs TMA to reach it, and rules out an activation.
  bool fits_registers = false;
  bool aligned = false;        ///< TMA can write the output
  bool activates = false;      ///< The epilogue does more than scale and add
  bool reads_matrix = false;   ///< It reads an M x N input, and not just a bias
  bool slopes = false;         ///< It is a Slope
  bool exponentiates = false;  ///< It is Exponentials

  bool operator==(const OutputAccess&) const = default;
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
  Access up;  ///< Of a gated task
  OutputAccess output;
  bool gated = false;
  bool slabs = false;  ///< Each operand's matrices are small, and close enough to copy as one run
  /// If not 0, B is JoinedWeights, and each part's columns are a multiple of this.
  int64_t joined_grain = 0;
  Scaling scaling = Scaling::None;  ///< Of Code8 operands
  Span span = Span::KTile;          ///< Likewise
  bool has_other_codes = false;     ///< Likewise: they are not both e4m3, whose kernels are fastest
  WeightFormat weight_format = WeightFormat::None;  ///< If B is a PackedWeight
  Options options;

  bool operator==(const Task&) const = default;
};

}  // namespace tcmm
