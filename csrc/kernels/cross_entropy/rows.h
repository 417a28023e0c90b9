#pragma once

#include <cstdint>

#include "core/dtype.h"

namespace tcmm::cross_entropy {

constexpr int kAlignment = 16;

/// A matrix whose rows are contiguous, and start at multiples of kAlignment.
struct AlignedRows {
  void* data;
  int64_t pitch;  ///< In elements
};

/// Each row's cross-entropy, and its slope by each logit:
///
///     z     = softcap * tanh(logits / softcap)
///     q     = (1 - smoothing) * one_hot(target) + smoothing / classes
///     loss  = logsumexp(z) - sum(q * z)
///     slope = (softmax(z) - q) * dz/dlogits * slope_scale
///
/// An ignored row gives zeros. A target out of range gives a loss of NaN.
struct Rows {
  AlignedRows logits;
  AlignedRows slopes;  ///< Optional, and may be the logits. Zeros fill each row up to its pitch
  const int64_t* targets;
  float* losses;
  int64_t count;
  int classes;
  Dtype dtype;  ///< Of the logits and the slopes. The arithmetic is always float32's
  int64_t ignore_index;
  float smoothing;
  float softcap;  ///< 0 for none
  float slope_scale;
};

}  // namespace tcmm::cross_entropy
