#pragma once

#include <cmath>
#include <initializer_list>

#include "plan/cost/model.h"

// What every family's estimate is made from.
namespace tcmm {

constexpr double kMegabyte = 1e6;

/// A smooth maximum, for resources that work at once: the slowest decides, and one that is nearly
/// as slow adds a little.
inline double slowest(std::initializer_list<double> times) {
  double sum = 0;
  for (const double time : times) {
    const double fourth = (time * time) * (time * time);
    sum += fourth * fourth;
  }
  return std::sqrt(std::sqrt(std::sqrt(sum)));
}

/// As a double, which cannot overflow.
template <class... Sizes>
double product(Sizes... sizes) {
  return (static_cast<double>(sizes) * ...);
}

/// One choice for one task, and the costs to judge it by.
struct Candidate {
  const Task& task;
  const Choice& choice;
  const Config& config;
  const Gpu& gpu;
  const CostModel& model;

  double a_megabytes() const {
    return product(task.a_matrices, task.m, task.k, size_of(task.dtype)) / kMegabyte;
  }
  double b_megabytes() const {
    return product(task.b_matrices, task.n, task.k, size_of(task.dtype), task.gated ? 2 : 1) /
           kMegabyte;
  }
  double out_megabytes(Dtype dtype) const {
    return product(task.matrices, task.m, task.n, size_of(dtype)) / kMegabyte;
  }

  /// Activations were timed only with the epilogue in registers, so the model charges for them only
  /// there.
  bool pays_for_activation() const { return task.output.activates && task.output.fits_registers; }

  /// The time to read each operand once and write the output.
  double dram() const {
    const double share =
        config.math == Math::ScaledFp16 || config.facts().casts(task.dtype) ? 0.5 : 1;
    return share * (a_megabytes() + b_megabytes()) * model.common.dram_read +
           out_megabytes(task.out_dtype) * model.common.dram_write;
  }

  /// The time of the kernel that copies operands before the GEMM, or 0.
  double copies() const;

  /// The time of the reduction kernel for split-K through the workspace, or 0.
  double workspace_reduction() const;
};

}  // namespace tcmm
