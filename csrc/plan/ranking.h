#pragma once

#include <optional>
#include <vector>

#include "core/gpu.h"
#include "plan/choice.h"
#include "plan/task.h"
#include "plan/tuning/measured.h"

namespace tcmm {

/// Every way to run `task` that the options and the GPU allow.
std::vector<Choice> candidates(const Task& task, const Gpu& gpu);

/// What candidates are ranked by: the cost model's estimate, for a card at its power limit.
double ranked_microseconds(const Task& task, const Choice& choice, const Gpu& gpu);

/// The candidate that a loaded tuning found fastest, or else the one that the cost model expects to
/// be, if there is any. A gated task also has none when two passes would be faster than one. Cached
/// for each thread.
std::optional<Choice> best_choice(const Task& task, const Gpu& gpu);

/// What a loaded tuning says of `task`, if its choice is one of the task's candidates.
std::optional<Measured> tuning_of(const Task& task, const Gpu& gpu);

/// Throws the Refusal that says why `task` has no candidate.
[[noreturn]] void refuse_task(const Task& task, const Gpu& gpu);

}  // namespace tcmm
