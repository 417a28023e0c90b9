#pragma once

#include "core/packed.h"
#include "ops/call.h"

namespace tcmm::ops {

/// The arguments that stand for a packed weight. core/packed.h has the layout.
struct PackedTensors {
  Tensor codes;
  Tensor scales;
  std::string_view format;
  int64_t out_features;
  int64_t in_features;
  std::optional<int64_t> group_size;  ///< Nothing for a whole row
  int64_t layout;
};

/// Refuses a bad weight. The result has no addresses.
PackedWeight check_packed(const PackedTensors& tensors);

/// A checked weight in memory.
class PackedOperand {
 public:
  PackedOperand(const PackedTensors& tensors, PackedWeight weight);

  const PackedWeight& described() const { return weight_; }

  /// The N x K matrix that it stands for.
  Tensor expanded() const;

 private:
  PackedTensors tensors_;
  PackedWeight weight_;
};

}  // namespace tcmm::ops
