#pragma once

#include <cstdint>

#include "core/activation.h"
#include "core/dtype.h"

// The kernels around a mixture of experts' products. A slot is one of a token's choices of expert.
// All arrays are contiguous, and rows of values are whole, aligned 16-byte chunks.
namespace tcmm::routing {

/// Sorts the slots by expert, keeping their order within each. An index of `experts` or more is
/// skipped: its slot goes after all others, and its row is stored with its bits inverted.
struct Sort {
  const int64_t* index;
  int32_t* ends;  ///< For each expert
  int32_t* rows;  ///< For each slot, its place in the sorted order
  int slots;
  int experts;
};

struct Slots {
  const int32_t* rows;    ///< As Sort writes them
  const void* weights;    ///< Optional: one for each slot
  bool has_wide_weights;  ///< They are float32, and not of `dtype`
  int64_t tokens;
  int per_token;
  int64_t width;  ///< Of a row of values
  Dtype dtype;    ///< F16, BF16 or F32
};

/// out[row] = weight * in[token], or zeros for a skipped slot.
struct Spread {
  Slots slots;
  const void* in;
  void* out;
};

/// out[token] = the sum of weight * in[row] over its slots, in their order.
struct Sum {
  Slots slots;
  const void* in;
  void* out;
};

/// The backward pass of `weight * activation(gate) * up`, where a row of z is the gate and then
/// `up`. All results of a skipped slot are zeros.
struct Slopes {
  Slots slots;
  Activation activation;
  const void* grad;
  const void* z;
  void* z_grad;
  void* weighted;  ///< The forward value again
  float* weight_grads;
};

}  // namespace tcmm::routing
