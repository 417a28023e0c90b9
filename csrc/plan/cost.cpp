#include "plan/cost.h"

#include <algorithm>

#include "plan/estimate.h"
#include "plan/geometry.h"
#include "plan/steps.h"

namespace tcmm {
namespace cost {
namespace {

/// What a pass runs besides its multiplying kernel.
struct Extras : Estimate {
  double copies() const {
    if (!choice.copy_a && !choice.copy_b) return 0;
    const auto copy = [&](bool wanted, const Access& access, double megabytes) {
      const bool realigns = copy_kind(config, task.dtype, access) == CopyKind::Realign;
      return wanted ? megabytes * shared[realigns ? kCopyBytes : kGatherBytes] : 0;
    };
    const double bytes =
        copy(choice.copy_a, task.a, a_megabytes()) + copy(choice.copy_b, task.b, b_megabytes());
    // The fp32 modes read their operands twice.
    return shared[kCopyStartUp] + bytes * (config.splits_floats() ? 1.6 : 1);
  }

  double reduction() const {
    if (choice.splits_in_cluster()) {
      const double elements = product(std::min<int64_t>(task.m, config.tile.m), config.tile.n) /
                              (128 * 128) * (choice.splits - 1) / choice.splits;
      return shared[kClusterStartUp] + choice.splits * shared[kClusterRank] +
             elements * shared[kClusterReduce];
    }
    if (choice.splits == 1) return 0;
    return shared[kFinishStartUp] +
           choice.splits * (shared[kFinishSplit] +
                            out_megabytes(accumulator_of(task.dtype)) * shared[kFinishBytes]);
  }

  double sharing() const {
    const int blocks = choice.sharing.blocks();
    return blocks == 1 ? 0 : shared[blocks == 2 ? kPairStartUp : kFourStartUp];
  }
};

}  // namespace
}  // namespace cost

double estimate_microseconds(const Task& task, const Choice& choice, const Gpu& gpu,
                             const CostModel& model) {
  const Config& config = choice.config();
  // cuBLAS is never weighed against another row.
  if (config.family == Family::Cublas) return 0;
  const cost::Extras estimate{
      {task, choice, config, gpu, model.shared, model.rows[choice.row].costs}};
  if (config.family == Family::Tiny) return estimate.row[kStartUp] + of_tiny(estimate);
  return estimate.row[kStartUp] + estimate.copies() + estimate.sharing() + of_tiles(estimate) +
         estimate.reduction();
}

// The fit times candidates in turns too short for the clock to follow them. Run for a second, a
// large product slows with the bytes that its tile moves for each multiplication.
double sustained_microseconds(const Task& task, const Choice& choice, const Gpu& gpu) {
  constexpr double kSlowdownPerLoad = 16;  // 2% from 128x256 to 128x192
  const Config& config = choice.config();
  const bool at_power_limit = config.family == Family::Wgmma && is_half(task.dtype) &&
                              !task.gated && std::min({task.m, task.n, task.k}) >= 1024 &&
                              cost::product(task.matrices, task.m, task.n, task.k) > 1e11;
  const double loads =
      at_power_limit ? 1.0 / config.tile.m + 1.0 / config.tile.n - (1.0 / 128 + 1.0 / 256) : 0;
  return estimate_microseconds(task, choice, gpu) * (1 + kSlowdownPerLoad * loads);
}

}  // namespace tcmm
