#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "plan/choice.h"
#include "plan/layout.h"
#include "plan/task.h"

// How the streaming kernels lay out their threads, which both the planner and the kernels need.
// The wide operand is the one with more rows, seen as rows by K, and the other is the narrow one. A
// slice is the share of K that one thread sums.
namespace tcmm::stream {

constexpr bool is_dot(const Config& config) {
  return config.family == Family::Stream && config.tile.m == 1;
}
constexpr bool is_mma(const Config& config) { return config.load == Load::Fragments; }
constexpr bool is_narrow(const Config& config) { return config.load == Load::OneStaged; }
constexpr bool is_outer(const Config& config) { return config.load == Load::BothStaged; }

constexpr int kDotThreads = 256;
constexpr int kThreads = 128;  ///< Of the other kernels
constexpr int kWarps = kThreads / 32;

/// The bytes of each operand that a thread of the dot kernel loads at once.
constexpr int kDotBytes = 64;

/// The narrow and outer kernels move elements in groups of this many.
constexpr int kQuad = 4;

/// The rows that a warp of the half-precision tensor-core kernel passes to the general store at
/// once.
constexpr int kStripRows = 16;

/// The most that a block of the outer kernel stages of each operand.
constexpr int kOuterStageBytes = 16 << 10;

constexpr bool b_is_wide(const Task& task) { return task.n > task.m; }
constexpr int64_t wide_rows(const Task& task) { return std::max(task.m, task.n); }
constexpr int64_t narrow_rows(const Task& task) { return std::min(task.m, task.n); }
constexpr Access wide_access(const Task& task) { return b_is_wide(task) ? task.b : task.a; }

/// The power of two that covers `count`, or `most` if that is less.
constexpr int covering(int64_t count, int most) {
  return static_cast<int>(std::bit_ceil<uint64_t>(std::min<int64_t>(count, most)));
}

constexpr bool dot_loads_chunks(const Task& task) {
  return task.a.k_major && task.a.aligned && task.b.k_major && task.b.aligned;
}

/// The terms of K that a thread loads at once.
constexpr int terms_at_once(const Task& task, const Config& config) {
  if (!is_dot(config)) return config.tile.k;
  return kDotBytes / std::max(size_of(task.dtype), dot_loads_chunks(task) ? 1 : 4);
}

/// A block of the narrow kernel has at least as many rows of the wide operand as of the narrow one.
constexpr int most_slices(const Config& config) {
  if (is_mma(config)) return kWarps;
  return is_dot(config) ? kDotThreads : kThreads / std::max(config.tile.n / kQuad, 1);
}

constexpr int workspace_splits(const Choice& choice) {
  return choice.split_k == SplitK::Workspace ? choice.splits : 1;
}

/// The slices within one block. When blocks split K as well, each takes as many rows as it can read
/// in long runs, so that they share its loads of the narrow operand.
constexpr int slices_of(const Task& task, const Choice& choice) {
  if (choice.split_k != SplitK::Workspace) return choice.splits;
  const Config& config = choice.config();
  if (is_mma(config)) return kWarps;
  if (is_dot(config)) return kDotThreads / covering(wide_rows(task), kDotThreads / 32);
  const int groups =
      covering(ceil_div(wide_rows(task), kQuad), wide_access(task).k_major ? 16 : 32);
  return std::min(kThreads / groups, most_slices(config));
}

/// The threads of a block of the outer kernel, and the terms of K that it stages at once.
struct OuterShape {
  int across;
  int down;
  int depth;
};

constexpr OuterShape outer_shape(const Task& task, const Config& config) {
  const Tile& tile = config.tile;
  const int depth = std::max(covering(task.k, tile.k), kQuad);
  const int most_rows = kOuterStageBytes / size_of(config.facts().accumulator()) / depth;
  // A warp spans the tile's width, unless there are too few rows to keep the other warps busy.
  const int lanes = kThreads / covering(ceil_div(task.m, tile.m), kThreads / 32);
  const auto across =
      static_cast<int>(std::min<int64_t>({ceil_div(task.n, tile.n), lanes, most_rows / tile.n}));
  const auto down = static_cast<int>(
      std::min<int64_t>({ceil_div(task.m, tile.m), kThreads / across, most_rows / tile.m}));
  return {across, down, depth};
}

/// The blocks that share one split of K.
constexpr int64_t blocks_per_split(const Task& task, const Choice& choice) {
  const Config& config = choice.config();
  const Tile& tile = config.tile;
  if (is_outer(config)) {
    const OuterShape shape = outer_shape(task, config);
    return task.matrices * ceil_div(task.m, shape.down * tile.m) *
           ceil_div(task.n, shape.across * tile.n);
  }
  const int slices = slices_of(task, choice);
  if (is_mma(config)) {
    return ceil_div(task.matrices * ceil_div(task.m, tile.m) * ceil_div(task.n, tile.n),
                    kWarps / slices);
  }
  if (is_dot(config)) return ceil_div(task.matrices * task.m * task.n, kDotThreads / slices);
  return task.matrices * ceil_div(wide_rows(task), kThreads / slices * tile.m) *
         ceil_div(narrow_rows(task), tile.n);
}

}  // namespace tcmm::stream
