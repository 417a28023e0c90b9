#include "plan/families/rules.h"
#include "core/error.h"
#include "plan/cost/tiles.h"
#include "plan/families/tiled/async.h"
#include "plan/schedule/splits.h"
#include "plan/steps/steps.h"

namespace tcmm::tiled {
namespace {

struct Rules final : FamilyRules {
  Obstacle obstacle(const Config& config, const Task& /*task*/, const Gpu& gpu) const override {
    if (!is_async(config)) return Obstacle::None;
    if (gpu.capability != 90) return Obstacle::NotHopper;
    return gpu.has_hopper_code ? Obstacle::None : Obstacle::NotBuilt;
  }

  bool is_considered(const Config& /*config*/, const Task& task, const Gpu& gpu) const override {
    // Tensor cores are faster, but may need a copy for which there is no memory.
    return !has_half_tensor_cores(task.dtype, gpu) || task.options.saves_memory;
  }

  void add_choices(const Task& task, const Gpu& gpu, Choice plain,
                   std::vector<Choice>& choices) const override {
    if (is_async(plain.config())) return add_async_choices(task, gpu, plain, choices);
    add_per_block_choices(task, gpu, plain, choices);
  }

  double estimate(const Candidate& candidate) const override {
    if (is_async(candidate.config)) return async_microseconds(candidate);
    const CostModel& model = candidate.model;
    return per_block_microseconds(candidate, model.tiled_configs[candidate.choice.config_index],
                                  model.tiled.word_loads);
  }

  Bound bound(const Candidate& plain) const override {
    if (is_async(plain.config)) return {};
    return {plain, plain.model.tiled_configs[plain.choice.config_index]};
  }

  void add_steps(const Pass& pass, Arena& arena, Steps& steps) const override {
    add_tile_steps(pass, arena, steps);
  }

  int grouped_config(const Task& mean, Ragged /*ragged*/, const Gpu& /*gpu*/) const override {
    if (mean.dtype == Dtype::F64) return config_named("tiled_grouped_f64");
    return std::min(mean.m, mean.n) >= 96 ? config_named("tiled_grouped_128x128")
                                          : config_named("tiled_grouped_32x64");
  }

  std::string reason(const Config& /*config*/, const Task& task,
                     const Gpu& /*gpu*/) const override {
    if (task.dtype == Dtype::F64) return "batch invariance rules out cuBLAS, so CUDA cores run it";
    if (task.dtype == Dtype::F32) return "ieee float32 needs CUDA cores";
    return concat("no tensor-core kernel is expected to be faster for this ", name_of(task.dtype),
                  " product");
  }
};

}  // namespace
}  // namespace tcmm::tiled

const tcmm::FamilyRules& tcmm::tiled_rules() {
  static constexpr tiled::Rules kRules;
  return kRules;
}
