#pragma once

#include <cmath>
#include <initializer_list>

#include "plan/cost.h"

// What the parts of the cost model share.
namespace tcmm::cost {

constexpr double kMegabyte = 1e6;

/// Resources that work at once: the slowest decides, and near rivals slow it a little.
inline double slowest(std::initializer_list<double> times) {
  double sum = 0;
  for (const double time : times) {
    const double fourth = (time * time) * (time * time);
    sum += fourth * fourth;
  }
  return std::sqrt(std::sqrt(std::sqrt(sum)));
}

template <class... Sizes>
double product(Sizes... sizes) {
  return (static_cast<double>(sizes) * ...);
}

/// One choice for one task, with the costs that apply to it.
struct Estimate {
  const Task& task;
  const Choice& choice;
  const Config& config;
  const Gpu& gpu;
  const std::array<double, kSharedCostCount>& shared;
  const std::array<double, kRowCostCount>& row;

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

  double dram() const {
    return (a_megabytes() + b_megabytes()) * shared[kDramRead] +
           out_megabytes(task.out_dtype) * shared[kDramWrite];
  }
};

/// The multiplying kernel's microseconds, after its start-up.
double of_tiles(const Estimate& estimate);
double of_tiny(const Estimate& estimate);

}  // namespace tcmm::cost
