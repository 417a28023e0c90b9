#pragma once

#include <vector>

#include "core/gpu.h"
#include "plan/choice.h"
#include "plan/task.h"

namespace tcmm {

/// The candidates of tcmm's own that are worth timing, the cost model's favourite first. A task
/// that is empty, or that cuBLAS runs, has none.
std::vector<Choice> shortlist(const Task& task, const Gpu& gpu);

}  // namespace tcmm
