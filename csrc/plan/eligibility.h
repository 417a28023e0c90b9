#pragma once

#include <string>

#include "core/gpu.h"
#include "plan/configs.h"
#include "plan/task.h"

namespace tcmm {

/// Why a row cannot run a task, from the furthest from being able to the nearest.
enum class Obstacle : uint8_t {
  Dtype,
  Precision,
  NotHopper,
  NotBuilt,
  NoBf16,
  SharedMemory,
  BatchInvariance,
  None,
};

Obstacle obstacle_to(const Config& config, const Task& task, const Gpu& gpu);

/// Completes the sentence "The kernel cannot run this product: ...".
std::string in_words(Obstacle obstacle, const Task& task, const Gpu& gpu);

/// Why cuBLAS runs this task when no kernel is forced, or null if ours do.
const char* reason_for_cublas(const Task& task, const Gpu& gpu);

/// Whether the planner weighs this row when no kernel is forced and cuBLAS is not called for.
bool is_considered(const Config& config, const Task& task, const Gpu& gpu);

}  // namespace tcmm
