#pragma once

#include <cstdint>

#include "core/activation.h"
#include "core/matrix.h"

namespace tcmm::few_tokens {

constexpr int kMostTokens = 16;
constexpr int kMostSlots = 256;  ///< A slot is one of a token's choices of expert
constexpr int kStripRows = 16;   ///< The rows of a weight that a block multiplies at once

/// A whole expert layer in half precision, with no gradients. The weights' rows are contiguous, and
/// so are all other arrays. Every row is whole, aligned 16-byte chunks.
struct Layer {
  const void* x;
  Matrix gate_up;         ///< For each expert, `inner` rows of the gate and then of `up`
  Matrix down;            ///< For each expert, `width` rows
  const int64_t* index;   ///< An expert for each slot. One of `experts` or more is skipped
  const void* weights;    ///< One for each slot
  bool has_wide_weights;  ///< They are float32
  void* activated;        ///< Scratch, with `inner` elements for each slot
  void* out;
  int tokens;
  int per_token;
  int experts;
  int width;
  int inner;
  Activation activation;
};

}  // namespace tcmm::few_tokens
