#include "plan/families/rules.h"

#include <algorithm>

#include "plan/families/stream/estimate.h"
#include "plan/families/stream/geometry.h"
#include "plan/families/stream/half_mma_estimate.h"
#include "plan/schedule/splits.h"
#include "plan/steps/steps.h"

namespace tcmm::stream {
namespace {

/// Past this, a product is bound by arithmetic, which tiles do better. In half precision
/// they have tensor cores, and so overtake sooner.
constexpr int64_t kLongestShortK = 32;

/// Splits K among enough blocks to fill the GPU, or a part of it.
void add_block_splits(const Task& task, const Gpu& gpu, const Choice& plain,
                      std::vector<Choice>& choices) {
  const Choice split = plain.split(2, SplitK::Workspace);
  const int64_t blocks = blocks_per_split(task, split);
  const int64_t step = int64_t{terms_at_once(task, plain.config())} * slices_of(task, split);
  const int64_t steps = ceil_div(task.k, step);
  const int64_t affordable =
      kMaxSplitBytes / size_of(accumulator_of(task.dtype)) / task.matrices / task.m / task.n;
  int64_t last = 1;
  for (const int per_sm : {1, 2, plain.blocks_per_sm, 4 * plain.blocks_per_sm}) {
    const int64_t most = std::min(int64_t{per_sm} * gpu.sm_count / blocks, affordable);
    if (most <= last) continue;
    // No more splits than it takes to shorten the longest of them.
    const int64_t splits = ceil_div(steps, ceil_div(steps, most));
    if (splits <= last) continue;
    choices.push_back(plain.split(static_cast<int>(splits), SplitK::Workspace));
    last = splits;
  }
}

struct Rules final : FamilyRules {
  Obstacle obstacle(const Config& config, const Task& /*task*/, const Gpu& gpu) const override {
    return config.streams_halves() && gpu.code_capability < 80 ? Obstacle::NotAmpere
                                                               : Obstacle::None;
  }

  bool is_considered(const Config& config, const Task& task, const Gpu& /*gpu*/) const override {
    if (is_outer(config)) return task.k <= kLongestShortK / (is_half(task.dtype) ? 2 : 1);
    const int64_t rows = narrow_rows(task);
    if (config.streams_halves()) {
      // One long, aligned matrix streams better through the tiled kernels' stages.
      const bool suits_stages = task.matrices == 1 && task.a.aligned && task.b.aligned;
      return task.k <= 128 || (rows <= 64 && !suits_stages);
    }
    if (is_mma(config)) {
      const Tile& tile = config.tile;
      if (tile.m == tile.n) return rows > 16 || task.k <= kLongestShortK;
      return (tile.m < tile.n) == b_is_wide(task) && (rows > 8) == (std::min(tile.m, tile.n) > 8);
    }
    if (is_dot(config)) return rows == 1 && (wide_rows(task) == 1 || wide_access(task).k_major);
    const int columns = config.tile.n;
    return rows <= 2 * columns && 8 * rows > columns;
  }

  /// Without a split, each kernel sums in the tiled kernel's order.
  void add_choices(const Task& task, const Gpu& gpu, Choice plain,
                   std::vector<Choice>& choices) const override {
    const Config& config = plain.config();
    if (blocks_per_split(task, plain) > kMaxExtent) return;
    choices.push_back(plain);
    if (is_outer(config) || !task.options.may_split_k()) return;
    const int most = covering(ceil_div(task.k, kQuad), most_slices(config));
    for (int slices = 2; slices <= most; slices *= 2) {
      const Choice sliced = plain.split(slices, SplitK::Block);
      if (blocks_per_split(task, sliced) <= kMaxExtent) choices.push_back(sliced);
    }
    if (!task.options.saves_memory) add_block_splits(task, gpu, plain, choices);
  }

  double estimate(const Candidate& candidate) const override {
    return candidate.config.streams_halves() ? half_mma_microseconds(candidate)
                                             : estimate_microseconds(candidate);
  }

  int64_t accumulators(const Task& task, const Choice& choice) const override {
    return int64_t{slices_of(task, choice)} * workspace_splits(choice);
  }

  void add_steps(const Pass& pass, Arena& arena, Steps& steps) const override {
    if (pass.choice.split_k == SplitK::Workspace)
      add_reduction(pass, pass.choice.splits, arena, steps);
  }

  std::string reason(const Config& config, const Task& task, const Gpu& /*gpu*/) const override {
    const bool is_short =
        is_outer(config) || (config.streams_halves() && task.k < narrow_rows(task));
    return is_short ? "K is so short that writing the output takes most of the time"
                    : "the output is so narrow that reading takes most of the time";
  }
};

}  // namespace
}  // namespace tcmm::stream

const tcmm::FamilyRules& tcmm::stream_rules() {
  static constexpr stream::Rules kRules;
  return kRules;
}
