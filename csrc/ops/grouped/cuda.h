#pragma once

#include <string_view>

#include "core/matrix.h"
#include "ops/grouped/product.h"

namespace tcmm::ops {

/// What a recording says of a grouped product.
constexpr std::string_view kGroupedSequel = "grouped";

/// A matrix, or one for each group.
Matrix matrix_of(const Tensor& tensor);

bool has_aligned_rows(const Tensor& tensor);

/// The elements in a row, rounded up to whole 16-byte chunks.
int64_t aligned_pitch(const Tensor& tensor);

/// A row-major copy with that pitch, of a matrix or a batch of them.
Tensor with_aligned_rows(const Tensor& tensor);

/// Runs a checked call of the first two forms. With `may_hand_over` it may instead return why
/// PyTorch should, having written nothing. A gate's kept outputs are the halves of one matrix.
Outcome run_groups_on_gpu(const Call& given, const Checked& checked, const Tensor& offs,
                          const Outputs& outputs, bool may_hand_over);

}  // namespace tcmm::ops
