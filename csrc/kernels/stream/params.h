#pragma once

#include "core/divisor.h"
#include "plan/families/stream/geometry.h"
#include "plan/steps/gemm.h"

namespace tcmm::stream {

/// For the dot and narrow kernels. A block takes every `splits`-th step of K, so that the blocks
/// move through memory together.
struct SlicedParams {
  Batch batch;
  int k;
  Operand wide;
  Operand narrow;
  Output output;
  Divisor wide_tiles;  ///< A tile of the dot kernel is one row
  Divisor narrow_tiles;
  Divisor blocks_per_split;
  int splits;
  int slice_bits;
  bool b_is_wide;
  bool loads_vectors;
};

struct MmaParams {
  Gemm gemm;
  Divisor column_tiles;
  Divisor row_tiles;
  Divisor blocks_per_split;
  int splits;
  int slice_bits;
  int a_width;  ///< The halves in one load
  int b_width;
  bool stores_chunks;
};

struct OuterParams {
  Gemm gemm;
  Divisor across;  ///< Threads along a tile's columns
  int down;
  int depth_bits;
  int pitch;  ///< Elements from one staged row to the next
  Divisor column_tiles;
  Divisor row_tiles;
};

}  // namespace tcmm::stream
