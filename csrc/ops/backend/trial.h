#pragma once

#include <optional>

#include "core/gpu.h"
#include "plan/task.h"

namespace tcmm::ops {

/// While `tune` tries a call, the backend hands nothing to PyTorch, and notes here what it planned.
struct Trial {
  std::optional<Task> task;
  Gpu gpu;
  bool pytorch_could_run = false;
};

/// This thread's trial, if it is making one.
inline std::optional<Trial>& trial() {
  thread_local std::optional<Trial> state;
  return state;
}

}  // namespace tcmm::ops
