#include <algorithm>

#include "plan/cost/tiles.h"
#include "plan/families/rules.h"
#include "plan/families/wmma/geometry.h"
#include "plan/schedule/occupancy.h"
#include "plan/schedule/splits.h"
#include "plan/steps/steps.h"

namespace tcmm::wmma {
namespace {

struct Rules final : FamilyRules {
  Obstacle obstacle(const Config& config, const Task& task, const Gpu& gpu) const override {
    if (!has_half_tensor_cores(task.dtype, gpu)) return Obstacle::NoBf16;
    if (is_swizzled(config) && gpu.code_capability < 80) return Obstacle::NotAmpere;
    return shared_bytes(config) > gpu.shared_bytes_per_block ? Obstacle::SharedMemory
                                                             : Obstacle::None;
  }

  bool is_considered(const Config& /*config*/, const Task& /*task*/,
                     const Gpu& /*gpu*/) const override {
    return true;
  }

  void add_choices(const Task& task, const Gpu& gpu, Choice plain,
                   std::vector<Choice>& choices) const override {
    plain.blocks_per_sm =
        std::min(plain.blocks_per_sm, blocks_that_fit(gpu, shared_bytes(plain.config())));
    add_per_block_choices(task, gpu, plain, choices);
    if (can_stream_k(plain.config())) add_stream_k(task, gpu, plain, choices);
  }

  double estimate(const Candidate& candidate) const override {
    const CostModel& model = candidate.model;
    return per_block_microseconds(candidate, model.wmma_configs[candidate.choice.config_index],
                                  model.wmma.word_loads);
  }

  Bound bound(const Candidate& plain) const override {
    return {plain, plain.model.wmma_configs[plain.choice.config_index]};
  }

  void add_steps(const Pass& pass, Arena& arena, Steps& steps) const override {
    add_tile_steps(pass, arena, steps);
  }

  int grouped_config(const Task& mean, Ragged /*ragged*/, const Gpu& gpu) const override {
    constexpr int kLarge = config_named("wmma_grouped_128x128");
    const bool takes_large =
        std::min(mean.m, mean.n) >= 96 && obstacle(kConfigs[kLarge], mean, gpu) == Obstacle::None;
    return takes_large ? kLarge : config_named("wmma_grouped_64x64");
  }

  std::string reason(const Config& /*config*/, const Task& /*task*/,
                     const Gpu& gpu) const override {
    return gpu.has_hopper_code ? "WMMA is expected to beat wgmma at this size and alignment"
                               : "wgmma needs Hopper, so WMMA runs half precision";
  }
};

}  // namespace
}  // namespace tcmm::wmma

const tcmm::FamilyRules& tcmm::wmma_rules() {
  static constexpr wmma::Rules kRules;
  return kRules;
}
