#pragma once

#include "core/dtype.h"
#include "core/packed.h"

namespace tcmm::expand {

/// Writes what a packed weight stands for, padding included, as a contiguous matrix.
struct Weight {
  PackedWeight packed;
  int64_t bands;
  void* out;
  Dtype dtype;
};

}  // namespace tcmm::expand
