#pragma once

#include <cstdint>

#include "core/epilogue.h"
#include "core/matrix.h"

namespace tcmm {

/// Where a kernel's sums go, and what is done to them on the way.
struct Output {
  int m = 0;
  int n = 0;
  bool plain = true;  ///< The epilogue does nothing
  Matrix matrix;
  int64_t split_stride = 0;  ///< Elements from one split's partial sums to the next one's
  Epilogue epilogue;
};

}  // namespace tcmm
