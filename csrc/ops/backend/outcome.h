#pragma once

#include <optional>
#include <string>

#include "plan/report/report.h"

namespace tcmm::ops {

/// Whether tcmm or PyTorch runs a product.
struct Outcome {
  std::optional<Report> report;  ///< Set if tcmm ran it while a recording was active
  std::string why_pytorch;       ///< Set if it is PyTorch's

  bool is_left_to_pytorch() const { return !why_pytorch.empty(); }
};

}  // namespace tcmm::ops
