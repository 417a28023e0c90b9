#include <algorithm>

#include "core/error.h"
#include "plan/families/rules.h"
#include "plan/families/wgmma/bound.h"
#include "plan/families/wgmma/choices.h"
#include "plan/families/wgmma/estimate.h"
#include "plan/families/wgmma/geometry.h"
#include "plan/families/wgmma/grouped.h"
#include "plan/families/wgmma/packed_estimate.h"
#include "plan/steps/steps.h"

namespace tcmm::wgmma {
namespace {

/// Tensor cores truncate as they add, so TF32 must not sum K in one run where cuBLAS splits it.
bool truncates_more_than_cublas(const Config& config, const Task& task) {
  if (config.sums_in_spans()) return false;
  const double elements = product(task.matrices, task.m, task.n);
  // Its kernels for unaligned lines split freely, and are slow enough that a small tile still wins.
  if (!task.a.aligned || !task.b.aligned || !task.output.aligned)
    return task.k > 1024 && elements <= 0x1p23;
  return task.k > 4096 && elements <= 0x1p21 && !can_split_k(config);
}

struct Rules final : FamilyRules {
  Obstacle obstacle(const Config& /*config*/, const Task& /*task*/, const Gpu& gpu) const override {
    if (gpu.capability != 90) return Obstacle::NotHopper;
    return gpu.has_hopper_code ? Obstacle::None : Obstacle::NotBuilt;
  }

  bool is_considered(const Config& config, const Task& task, const Gpu& gpu) const override {
    if (config.facts().precision == Precision::Tf32 && !task.options.batch_invariant) {
      // PyTorch keeps all of float32's bits in a product with a vector, whatever its TF32 setting.
      if (std::min(task.m, task.n) == 1) return false;
      if (truncates_more_than_cublas(config, task)) return false;
    }
    // Copies for the fallback would run whatever the verdict.
    if (config.math == Math::ScaledFp16) return task.a.aligned && task.b.aligned;
    // Two such tiles share each cache line of a weight, so they must run at the same time.
    if (task.gated && !task.b.k_major && config.output_columns() < 64)
      return task.n <= int64_t{config.output_columns()} * config.blocks_per_sm * gpu.sm_count;
    // With fewer rows than one warpgroup takes, there is no height to choose.
    if (config.has_fitted_height()) return task.m > 64;
    return config.load != Load::Realigning || !task.a.aligned || !task.b.aligned;
  }

  void add_choices(const Task& task, const Gpu& gpu, Choice plain,
                   std::vector<Choice>& choices) const override {
    add_variants(task, gpu, plain, choices);
    if (!plain.config().transposes()) return;
    // An operand that many tiles read is better transposed once, by a copy.
    const Config& config = plain.config();
    const auto is_worth_copying = [&](const Access& access, int64_t matrices, int64_t rows,
                                      int64_t other_rows) {
      constexpr int64_t kFewestUses = 1024;
      return !access.k_major && other_rows * (task.matrices / matrices) >= kFewestUses &&
             can_copy(task, config, matrices, rows);
    };
    const bool may_copy_a =
        !plain.copy_a && is_worth_copying(task.a, task.a_matrices, task.m, task.n);
    const bool may_copy_b =
        !plain.copy_b && is_worth_copying(task.b, task.b_matrices, task.n, task.m);
    for (const auto& [a, b] : {std::pair(true, false), {false, true}, {true, true}}) {
      if ((a && !may_copy_a) || (b && !may_copy_b)) continue;
      Choice copying = plain;
      copying.copy_a |= a;
      copying.copy_b |= b;
      add_variants(task, gpu, copying, choices);
    }
  }

  double estimate(const Candidate& candidate) const override {
    return candidate.config.load == Load::Packed ? packed_microseconds(candidate)
                                                 : microseconds(candidate);
  }

  Bound bound(const Candidate& plain) const override { return bound_of(plain); }

  /// The timings behind the fit are too short for the clock to settle at the power limit. Once it
  /// has, a large GEMM is slower the more bytes its tile loads per multiplication.
  double sustained_slowdown(const Task& task, const Config& config) const override {
    constexpr double kSlowdownPerLoad = 16;  // 2% from 128x256 to 128x192
    constexpr double kSlowdownWhenSwapped = 0.03;
    const bool at_power_limit = config.store != Store::General && config.load != Load::Packed &&
                                std::min({task.m, task.n, task.k}) >= 1024 &&
                                product(task.matrices, task.m, task.n, task.k) > 1e11;
    if (!at_power_limit) return 1;
    const double loads = 1.0 / config.tile.m + 1.0 / config.tile.n - (1.0 / 128 + 1.0 / 256);
    return 1 + kSlowdownPerLoad * loads + (config.has_fitted_height() ? kSlowdownWhenSwapped : 0);
  }

  void add_steps(const Pass& pass, Arena& arena, Steps& steps) const override {
    add_tile_steps(pass, arena, steps);
  }

  int grouped_config(const Task& mean, Ragged ragged, const Gpu& gpu) const override {
    return preferred_for_groups(mean, ragged, gpu);
  }

  void fit_to_groups(const Task& mean, const Groups& groups, const Gpu& gpu,
                     Choice& choice) const override {
    choose_height_and_multicast(mean, groups, gpu, choice);
  }

  std::string reason(const Config& config, const Task& task, const Gpu& /*gpu*/) const override {
    if (config.load == Load::Packed) return "Hopper decodes the weight in registers";
    if (task.dtype == Dtype::Code8) return "8-bit operands run on Hopper's tensor cores";
    if (config.math == Math::Fp8) return "fp8 is permitted, and repays its casts at this size";
    if (const Precision mode = config.facts().precision; mode != Precision::Ieee)
      return concat(name_of(mode), " lets ", name_of(task.dtype), " run on tensor cores");
    return concat(name_of(task.dtype), " runs on Hopper's tensor cores");
  }
};

}  // namespace
}  // namespace tcmm::wgmma

const tcmm::FamilyRules& tcmm::wgmma_rules() {
  static constexpr wgmma::Rules kRules;
  return kRules;
}
