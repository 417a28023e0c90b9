#pragma once

#include "core/exponentials.h"
#include "core/matrix.h"
#include "kernels/cross_entropy/rows.h"

// The steps before and after a product whose epilogue is Exponentials. Together the three give the
// losses and slopes of rows.h, in bfloat16 with no cap and no smoothing, and never read the logits.
namespace tcmm::cross_entropy {

/// Makes each row's shift its target's logit, and skips the target's column. So the sums are those
/// of the other classes, relative to the target, and nothing cancels when it is nearly certain.
struct TargetLogits {
  Matrix x;       ///< Tokens x width
  Matrix weight;  ///< Width x classes
  Matrix bias;    ///< Optional: one row
  const int64_t* targets;
  Exponentials::Row* rows;
  int64_t count;
  int width;
  int classes;
  int64_t ignore_index;
};

/// Adds up the tiles' sums into losses, and turns the exponentials into slopes by writing the
/// target's. They are not divided by their sum: the reciprocal is the row's factor.
struct TileSums {
  const Exponentials::Row* rows;
  const Exponentials::TileSum* tile_sums;
  AlignedRows slopes;
  float* losses;
  int64_t count;
  int classes;
};

/// A row of bfloat16 slopes ends in this many numbers. Their sum is the factor by which the row is
/// yet to be multiplied.
constexpr int kFactorTerms = 2;

}  // namespace tcmm::cross_entropy
