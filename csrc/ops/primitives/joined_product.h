#pragma once

#include <vector>

#include "ops/call.h"
#include "ops/check/check.h"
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

  struct Part {
    Call call;
    Checked checked;
    Outputs outputs;
  };

  Tensor out_;
  std::vector<Part> parts_;
};

}  // namespace tcmm::ops
