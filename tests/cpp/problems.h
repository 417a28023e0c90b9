#pragma once

#include <cmath>
#include <cstdint>
#include <random>

#include "core/problem.h"
#include "plan/layout.h"

namespace tcmm::test {

/// A product of row-major matrices at made-up, aligned addresses.
inline Problem packed_problem(Dtype dtype, int64_t m, int64_t n, int64_t k, int64_t matrices = 1) {
  const Batch batch{{{matrices, 1, 1}}};
  return {.m = m,
          .n = n,
          .k = k,
          .batch = batch,
          .a = row_major(advance(nullptr, int64_t{1} << 40), dtype, m, k, batch),
          .b = row_major(advance(nullptr, int64_t{2} << 40), dtype, k, n, batch),
          .out = row_major(advance(nullptr, int64_t{3} << 40), dtype, m, n, batch)};
}

class Random {
 public:
  explicit Random(uint32_t seed) : engine_(seed) {}

  int below(int limit) { return static_cast<int>(engine_() % limit); }

  /// Log-uniform, from 1 to `limit`.
  int64_t size(int limit) { return std::lround(std::pow(limit, below(1001) / 1000.0)); }

 private:
  std::mt19937 engine_;
};

}  // namespace tcmm::test
