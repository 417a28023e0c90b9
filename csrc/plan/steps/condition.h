#pragma once

#include <cstdint>

#include "core/portable.h"

namespace tcmm {

/// Lets the device decide whether a launch does its work, by a count that an earlier kernel left.
struct Condition {
  const uint32_t* count = nullptr;  ///< Null if the launch always works
  uint32_t least = 0;

  TCMM_HOST_DEVICE constexpr bool present() const { return count != nullptr; }
  TCMM_HOST_DEVICE constexpr bool holds() const { return *count >= least; }
};

/// Which of two GEMMs works: see scaled_fp16.h. One count is 1 and the other 0.
struct Verdict {
  uint32_t fits_fp16;
  uint32_t needs_tf32;
};

}  // namespace tcmm
