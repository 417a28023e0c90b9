#include "plan/grouped/choice.h"

#include <algorithm>

#include "core/error.h"
#include "plan/eligibility.h"
#include "plan/layout.h"

namespace tcmm {
namespace {

bool suits(const Config& config, const Task& task, Ragged ragged, const Gpu& gpu) {
  const bool can_swap = ragged == Ragged::M && is_half(task.out_dtype);
  const auto& forced = task.options.kernel;
  return config.grouped && config.serves(task.dtype) && config.gates() == task.gated &&
         (!config.has_fitted_height() || can_swap) &&
         (!forced || forced->family == config.family) && gpu.code_capability > 0 &&
         rules_of(config.family).obstacle(config, task, gpu) == Obstacle::None;
}

/// The table lists the faster families first. Null if none suits.
const Config* first_that_suits(const Task& task, Ragged ragged, const Gpu& gpu) {
  const auto* found = std::ranges::find_if(
      kConfigs, [&](const Config& config) { return suits(config, task, ragged, gpu); });
  return found == kConfigs.end() ? nullptr : found;
}

[[noreturn]] void refuse_groups(const Task& task, const Gpu& gpu) {
  if (!task.options.kernel) Eligibility(task, gpu).refuse_task();
  refuse(
      "kernel '", name_of(task.options.kernel->family), "' cannot run a grouped ",
      name_of(task.dtype), " product on the ", gpu.name,
      "; 'tiled' takes every dtype, 'wmma' float16 and from compute capability 8.0 bfloat16, and "
      "'wgmma' half precision on Hopper");
}

}  // namespace

bool can_gate_groups(Dtype dtype, int64_t n, const Options& options, const Gpu& gpu) {
  const Task gate{.dtype = dtype, .out_dtype = dtype, .gated = true, .options = options};
  return n * size_of(dtype) % kLineAlignment == 0 &&
         first_that_suits(gate, Ragged::M, gpu) != nullptr;
}

Choice choose_grouped(const Task& mean, const Groups& groups, const Gpu& gpu) {
  const Config* first = first_that_suits(mean, groups.ragged, gpu);
  if (first == nullptr) refuse_groups(mean, gpu);
  const FamilyRules& rules = rules_of(first->family);
  const std::optional<int> named = mean.options.kernel.value_or(ForcedKernel{}).config_index;
  const bool takes_named = named && suits(kConfigs[*named], mean, groups.ragged, gpu);
  Choice choice{.config_index =
                    takes_named ? *named : rules.grouped_config(mean, groups.ragged, gpu)};
  choice.blocks_per_sm = choice.config().blocks_per_sm;
  rules.fit_to_groups(mean, groups, gpu, choice);
  return choice;
}

}  // namespace tcmm
