#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>

#include "core/gpu.h"
#include "plan/choice.h"
#include "plan/task_hash.h"

// The tunings that the process has loaded. Ranking reads them before it asks the cost model. All of
// this is thread-safe.
namespace tcmm {

/// What timing a task found.
struct Measured {
  Choice choice;                      ///< The fastest of tcmm's
  std::optional<bool> beats_pytorch;  ///< Empty if PyTorch's kernel was not timed
};

struct Tuning {
  std::string gpu_name;
  int capability = 0;
  int sm_count = 0;
  std::unordered_map<Task, Measured, TaskHash> tasks;
};

/// Replaces the tuning of the same card, if there is one.
void load_tuning(Tuning tuning);

void unload_tunings();

/// Makes this thread alone run a task with a given choice, so that the choice can be timed.
void set_trial(const std::optional<std::pair<Task, Choice>>& trial);

/// The choice is as it was saved, and may not be one of the task's candidates.
std::optional<Measured> find_measured(const Task& task, const Gpu& gpu);

/// Grows whenever `find_measured` may have a new answer.
int64_t tuning_changes();

}  // namespace tcmm
