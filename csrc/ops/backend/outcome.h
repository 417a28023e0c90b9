#pragma once

#include <optional>
#include <string>

#include "plan/report/report.h"

namespace tcmm::ops {

/// Whether tcmm or PyTorch runs a product.
struct Outcome {
  std::optional<Report> report;       ///< Set if tcmm ran it while a recording was active
  const char* why_pytorch = nullptr;  ///< Set if it is PyTorch's
  std::string refusal;                ///< Set instead if tcmm cannot run it
};

}  // namespace tcmm::ops
