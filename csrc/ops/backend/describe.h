#pragma once

#include <c10/util/SmallVector.h>

#include <array>
#include <cstdint>

#include "core/problem.h"
#include "ops/call.h"
#include "ops/check/check.h"

namespace tcmm::ops {

/// The first matrix of a tensor of two or more dimensions.
Matrix strided_matrix(const Tensor& tensor, Dtype dtype, bool is_written);

/// The same for an input that broadcasts along the dimensions that are missing or have size 1.
Matrix broadcast_matrix(const Tensor& tensor, Dtype dtype);

/// Describes a checked call on matrices as Problems. There is only one, unless the call has more
/// than kBatchDims batch dimensions that cannot be merged.
class Description {
 public:
  /// Options that the call leaves open are taken from the active override and PyTorch's settings.
  /// A tensor that is not on a GPU gets an address with the alignment that it would have there.
  Description(const Call& call, const Checked& checked, const Outputs& outputs);

  int64_t problem_count() const;
  const Problem& first() const { return first_; }
  Problem problem(int64_t index) const;

  static constexpr size_t kMatrices = kInputCount + kOutputs.size();

  /// A batch dimension, with its stride in each of a Problem's matrices.
  struct Axis {
    int64_t extent;
    std::array<int64_t, kMatrices> strides;
  };
  using Axes = c10::SmallVector<Axis, kBatchDims>;

 private:
  Problem first_;
  Axes looped_;
};

}  // namespace tcmm::ops
