#pragma once

#include <cstdint>

#include "plan/product.h"

namespace tcmm {

enum class CopyKind : uint8_t {
  None,
  Realign,     ///< The same lines, each on an aligned pitch
  Gather,      ///< Any strides to K-major
  Limbs,       ///< Integers to planes of bytes, K-major
  Bf16Pieces,  ///< fp32 to three planes of bf16, K-major
  Fp16Pieces,  ///< fp32 to two planes of fp16, K-major
};

/// What the fp32 modes know about a row of an operand.
struct alignas(8) RowRange {
  float largest;   ///< The largest finite magnitude, from which the row's scale follows
  int tiny_count;  ///< Elements so far below it that their pieces may lose bits
};

/// An operand's passage through the workspace. The target's planes are stacked as further rows.
struct Copy {
  CopyKind kind = CopyKind::None;
  Operand source;
  Operand target;
  Batch batch;  ///< The distinct matrices: a broadcast dimension has extent 1
  int k = 0;
  RowRange* ranges = nullptr;  ///< For the fp32 modes: one for each row of each distinct matrix
  PerBatchDim<int64_t> range_stride{};

  TCMM_HOST_DEVICE constexpr RowRange* ranges_of(const BatchIndex& at) const {
    return ranges + at[0] * range_stride[0] + at[1] * range_stride[1] + at[2] * range_stride[2];
  }
};

}  // namespace tcmm
