#pragma once

#include <cstdint>

#include "core/matrix.h"
#include "core/output.h"
#include "plan/schedule.h"
#include "plan/task.h"

namespace tcmm {

/// A, or the transpose of B, so that one piece of code loads either: `rows` by K.
struct Operand {
  Matrix matrix;
  int rows = 0;
  Access access;
  const char* end = nullptr;  ///< One past its last byte

  /// Elements from one line to the next.
  TCMM_HOST_DEVICE constexpr int64_t pitch() const {
    return access.k_major ? matrix.row_stride : matrix.col_stride;
  }
};

/// What a multiplying kernel is given.
struct Product {
  Schedule schedule;
  Batch batch;
  int k = 0;
  Operand a;
  Operand b;
  Output output;
};

}  // namespace tcmm
