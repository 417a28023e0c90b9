#pragma once

#include <cstdint>

namespace tcmm {

/// The epilogue of a product of logits, which leaves their softmax nothing to do but scale rows:
///
///     out = exp(logit - shift), or 0 in a row's skipped column and past N
///
/// The output is bfloat16, which has float32's range, and its rows are padded to 16 bytes. A tile
/// takes its row's shift, unless it holds a logit so far above it that the sums could overflow. It
/// then takes that logit.
struct Exponentials {
  /// The rest of the range is left for the gradients, which are divided by the sum.
  static constexpr float kLargestExponent = 32;
  static constexpr int kTileColumns = 192;

  struct alignas(8) Row {
    float shift;
    int skipped;  ///< A column, or -1
  };

  struct alignas(8) TileSum {
    float shift;
    float sum;  ///< Before rounding
  };

  const Row* rows = nullptr;
  TileSum* tile_sums = nullptr;  ///< For each column of tiles, one for each row
};

}  // namespace tcmm
