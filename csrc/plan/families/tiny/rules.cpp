#include <algorithm>

#include "plan/cost/candidate.h"
#include "plan/families/rules.h"
#include "plan/families/tiny/geometry.h"
#include "plan/schedule/shape.h"

namespace tcmm::tiny {
namespace {

double slab_microseconds(const Candidate& candidate) {
  const auto& [task, choice, config, gpu, model] = candidate;
  const SlabCosts& costs = model.slab_configs[choice.config_index];
  const double threads =
      product(task.matrices, ceil_div(task.m, config.tile.m), ceil_div(task.n, config.tile.n));
  const double warps_per_sm = std::ceil(threads / 32 / gpu.sm_count);
  const auto k = static_cast<double>(task.k);
  const bool is_plain = !candidate.pays_for_activation() && !task.output.reads_matrix;
  const double store = is_plain ? costs.plain_store : costs.general_store;
  // Large slabs leave a block few threads to multiply with.
  const double bytes_each =
      (candidate.a_megabytes() + candidate.b_megabytes()) * kMegabyte / threads;
  const double dram_factor = model.tiny.slab_dram + bytes_each / 256 * model.tiny.slab_starved;
  return costs.start_up + slowest({candidate.dram() * dram_factor,
                                   warps_per_sm * (k * costs.step + store), k * costs.step_alone});
}

/// The cache lines that a warp touches when each lane loads one element of A (if `of_a`) or of B.
double lines_touched(const Candidate& candidate, Lanes lanes, bool of_a) {
  const Task& task = candidate.task;
  const int splits = candidate.choice.splits;
  const bool k_major = (of_a ? task.a : task.b).k_major;
  const auto rows = static_cast<double>(of_a ? task.m : task.n);
  const double along_k = lanes == Lanes::AlongK ? std::min(splits, 32) : std::max(1, splits / 8);
  const bool spans_rows = of_a == (lanes == Lanes::AlongRows) || (of_a && task.n < 32 / along_k);
  const double along_rows = spans_rows ? std::min(32 / along_k, rows) : 1;
  const double line_share =
      std::min(1.0, (k_major ? static_cast<double>(task.k) : rows) * size_of(task.dtype) / 128);
  return 1 +
         ((k_major ? along_rows : along_k) - 1) * line_share * candidate.model.tiny.scattered_load;
}

double direct_microseconds(const Candidate& candidate) {
  const auto& [task, choice, config, gpu, model] = candidate;
  const DirectCosts& costs = model.direct_configs[choice.config_index];
  const int rows = config.subtile.m;
  const double blocks = std::ceil(product(work_items(task, choice)) / kDirectThreads);
  const double per_sm = std::ceil(blocks / gpu.sm_count);
  const double waves = std::ceil(per_sm / config.blocks_per_sm);
  const double terms = product(ceil_div(task.k, choice.splits));
  const double trips = std::ceil(terms / loads_at_once(rows));
  const Lanes lanes = lanes_of(task, choice);
  const double lines = terms * (rows * lines_touched(candidate, lanes, true) +
                                lines_touched(candidate, lanes, false));
  const double joining = std::log2(choice.splits) * model.tiny.slice_join;
  const double scattered_store = lanes == Lanes::AlongRows ? costs.scattered_store : 0;
  const double issuing = trips * costs.trip_issue + costs.store + scattered_store + joining;
  const double throughput = slowest(
      {candidate.dram() * model.tiny.direct_dram, per_sm * (lines * costs.cache_line + issuing)});
  return costs.start_up + (throughput + waves * trips * costs.trip_latency);
}

struct Rules final : FamilyRules {
  Obstacle obstacle(const Config& /*config*/, const Task& /*task*/,
                    const Gpu& /*gpu*/) const override {
    return Obstacle::None;
  }

  bool is_considered(const Config& /*config*/, const Task& /*task*/,
                     const Gpu& /*gpu*/) const override {
    return true;
  }

  /// The direct kernel may split K among threads, as long as the GPU holds all the threads at once.
  /// A 32-way split is offered even if it does not, since a warp per element reads K-major operands
  /// best.
  void add_choices(const Task& task, const Gpu& gpu, Choice plain,
                   std::vector<Choice>& choices) const override {
    choices.push_back(plain);
    if (copies_slabs(plain.config()) || !task.options.may_split_k()) return;
    const int64_t threads = work_items(task, plain);
    const int64_t room = int64_t{gpu.sm_count} * plain.blocks_per_sm * kDirectThreads;
    for (int splits = 2; splits <= std::min<int64_t>(kDirectThreads, task.k); splits *= 2) {
      if (threads * splits <= room || splits == 32)
        choices.push_back(plain.split(splits, SplitK::Block));
    }
  }

  double estimate(const Candidate& candidate) const override {
    return copies_slabs(candidate.config) ? slab_microseconds(candidate)
                                          : direct_microseconds(candidate);
  }

  /// Its kernels find their own tiles, and need no workspace.
  void add_steps(const Pass& /*pass*/, Arena& /*arena*/, Steps& /*steps*/) const override {}

  std::string reason(const Config& config, const Task& /*task*/,
                     const Gpu& /*gpu*/) const override {
    return copies_slabs(config) ? "the matrices are tiny, so each block takes many"
                                : "the output is too small or thin to fill a tile";
  }
};

}  // namespace
}  // namespace tcmm::tiny

const tcmm::FamilyRules& tcmm::tiny_rules() {
  static constexpr tiny::Rules kRules;
  return kRules;
}
