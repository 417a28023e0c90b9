#pragma once

#include <vector>

#include "ops/backend/backend.h"
#include "plan/fusions.h"

namespace tcmm::ops {

/// `a @ cat(weights, 1) + bias`, as one product for each weight into its columns of the result.
class JoinedProduct {
 public:
  /// Checks the arguments, and allocates the result on their device.
  JoinedProduct(const Tensor& a, at::TensorList weights, const Tensor& bias,
                const CallOptions& options);

  std::optional<FusedPlan> plan(const Gpu& gpu) const;
  const Tensor& compute() const;

 private:
  bool try_one_launch() const;

  Tensor out_;
  std::vector<CheckedCall> parts_;
};

}  // namespace tcmm::ops
