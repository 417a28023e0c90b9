#pragma once

#include <cstddef>
#include <cstdint>

#include "plan/task.h"

namespace tcmm {

/// Mixes only the fields in which a program's tasks commonly differ.
struct TaskHash {
  size_t operator()(const Task& task) const noexcept {
    uint64_t hash = static_cast<int>(task.dtype);
    for (const bool flag : {task.output.reads_matrix, task.output.activates,
                            task.output.fits_registers, task.b.k_major, task.a.k_major}) {
      hash = 2 * hash + (flag ? 1 : 0);
    }
    for (const int64_t size : {task.m, task.n, task.k, task.matrices})
      hash = hash * 0x9e3779b97f4a7c15 + size;
    return hash;
  }
};

}  // namespace tcmm
