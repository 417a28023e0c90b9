#pragma once

#include <cstdint>

#include "plan/configs.h"
#include "plan/layout.h"

namespace tcmm {

/// What the fp32 modes know about a row of an operand.
struct alignas(8) RowRange {
  float largest;   ///< The largest finite magnitude, from which the row's scale follows
  int tiny_count;  ///< Elements so far below it that their pieces may lose bits
};

/// A copy of an operand in the workspace. The target's planes are stacked as further rows.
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

/// Whether the configuration cannot read an operand where it lies.
bool needs_copy(const Config& config, Dtype dtype, const Access& access);

/// Whether the options and the copy kernels allow a copy of `matrices` matrices of `rows` rows.
bool can_copy(const Task& task, const Config& config, int64_t matrices, int64_t rows);

CopyKind copy_kind(const Config& config, Dtype dtype, const Access& access);

/// Whether the kernel finds the operand, or its copy, K-major.
bool arrives_k_major(const Config& config, const Access& access, bool copied);

/// The dtype of the copy's elements.
Dtype copied_dtype(CopyKind kind, Dtype source);

/// Elements from one line of a copy to the next, for lines of `length` elements.
int64_t padded_pitch(const Config& config, int64_t length, int element_bytes);

}  // namespace tcmm
