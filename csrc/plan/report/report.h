#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "core/dtype.h"
#include "plan/plan.h"

namespace tcmm {

/// A plan in words, for `explain`.
struct Report {
  std::string kernel;               ///< The family
  std::string config;               ///< Its configuration
  std::string precision;            ///< The mode that runs, which may differ from the one permitted
  std::array<int64_t, 4> shape{};   ///< Batch, M, N and K, once batches are folded
  std::array<int64_t, 3> tile{};    ///< M, N and K; zeros for cuBLAS
  int64_t split_k = 1;              ///< How many partial sums make an output element
  std::vector<std::string> copies;  ///< The operands that are copied first: "a", "b" or "up"
  int64_t workspace_bytes = 0;
  std::string reason;
};

Report report(const Plan& plan);

/// `problem` has the whole of the ragged dimension.
Report report_of_groups(const Plan& plan, const Problem& problem);

/// A configuration in words, for tests that must reach each one.
struct ConfigSummary {
  std::string name;  ///< Accepted as the `kernel` option
  std::string family;
  std::string precision;  ///< The `precision` option that it needs
  std::array<int64_t, 3> tile{};
  std::vector<Dtype> dtypes;
};

std::vector<ConfigSummary> config_summaries();

}  // namespace tcmm
