#pragma once

#include <vector>

#include "core/gpu.h"
#include "plan/choice.h"
#include "plan/task.h"

namespace tcmm {

/// The most workspace that partial sums may take.
constexpr int64_t kMaxSplitBytes = 64'000'000;

/// Every sensible way to run `task` on one row of the table; none if it is too large for the row.
void add_candidates(const Task& task, const Gpu& gpu, int row, std::vector<Choice>& choices);

}  // namespace tcmm
