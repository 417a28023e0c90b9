// The groups' sizes are unknown, so these are rules on their mean, and not estimates of time.
#include "plan/grouped/choice.h"

#include <algorithm>
#include <string_view>

#include "core/error.h"
#include "plan/cost/candidate.h"
#include "plan/eligibility.h"
#include "plan/schedule/grouped.h"

namespace tcmm {
namespace {

consteval int index_of(std::string_view name) {
  const auto index = std::ranges::find(kConfigs, name, &Config::name) - kConfigs.begin();
  return kConfigs.at(index).grouped ? static_cast<int>(index) : throw "not a grouped configuration";
}

bool suits(const Config& config, const Task& task, Ragged ragged, const Gpu& gpu) {
  const bool can_swap = ragged == Ragged::M && is_half(task.out_dtype);
  return config.grouped && config.serves(task.dtype) && config.gates() == task.gated &&
         (!config.swaps() || can_swap) &&
         rules_of(config.family).obstacle(config, task, gpu) == Obstacle::None;
}

/// Ping-pong hides the epilogue. The wider tile loads less, which counts only in many long tiles.
bool prefers_wide_tile(const Task& mean, const Gpu& gpu) {
  const double waves =
      product(mean.matrices, ceil_div(mean.m, 128), ceil_div(mean.n, 256)) / gpu.sm_count;
  return (mean.k >= 1024 && waves >= 16) || 5 * round_up(mean.n, 192) > 6 * round_up(mean.n, 256);
}

int preferred_on_hopper(const Task& mean, Ragged ragged, const Gpu& gpu) {
  if (mean.gated) return index_of("wgmma_grouped_gated");
  // Tiles of unequal heights fall out of step, and over a long K then miss one another in L2.
  const bool needs_even_tiles = mean.k > 16384 && mean.m > 320;
  if (ragged == Ragged::M && is_half(mean.out_dtype) && !needs_even_tiles)
    return index_of("wgmma_grouped_swapped");
  return ragged == Ragged::M || prefers_wide_tile(mean, gpu) ? index_of("wgmma_grouped_128x256")
                                                             : index_of("wgmma_grouped_turns");
}

int preferred_config(Family family, const Task& mean, Ragged ragged, const Gpu& gpu) {
  if (family == Family::Wgmma) return preferred_on_hopper(mean, ragged, gpu);
  const bool fills_large_tile = std::min(mean.m, mean.n) >= 96;
  if (family == Family::Wmma) {
    constexpr int kLarge = index_of("wmma_grouped_128x128");
    return fills_large_tile && suits(kConfigs[kLarge], mean, ragged, gpu)
               ? kLarge
               : index_of("wmma_grouped_64x64");
  }
  if (mean.dtype == Dtype::F64) return index_of("tiled_grouped_f64");
  return fills_large_tile ? index_of("tiled_grouped_128x128") : index_of("tiled_grouped_32x64");
}

Multicast preferred_multicast(const Config& config, const Task& mean, Ragged ragged) {
  const bool has_two_columns = mean.n > config.output_columns();
  if (ragged == Ragged::K && mean.m > config.tile.m) return {2, 1};
  return has_two_columns && mean.m >= kFittedRowStep ? Multicast{1, 2} : Multicast{};
}

}  // namespace

Family grouped_family(Dtype dtype, const Options& options, const Gpu& gpu) {
  Task task{.m = 1, .n = 1, .k = 1, .dtype = dtype, .out_dtype = dtype, .options = options};
  task.options.precision = Precision::Ieee;
  for (const Family family : {Family::Wgmma, Family::Wmma, Family::Tiled}) {
    if (options.kernel && options.kernel->family != family) continue;
    const bool can_run = std::ranges::any_of(kConfigs, [&](const Config& config) {
      return config.family == family && suits(config, task, Ragged::M, gpu);
    });
    if (can_run && gpu.code_capability > 0) return family;
  }
  if (!options.kernel) Eligibility(task, gpu).refuse_task();
  refuse("kernel '", name_of(options.kernel->family), "' cannot run a grouped ", name_of(dtype),
         " product on the ", gpu.name, "; 'tiled' takes every dtype, 'wmma' half precision, and ",
         "'wgmma' half precision on Hopper");
}

Choice choose_grouped(const Task& mean, const Groups& groups, const Gpu& gpu) {
  const ForcedKernel forced = mean.options.kernel.value_or(ForcedKernel{});
  const Family family = grouped_family(mean.dtype, mean.options, gpu);
  const bool takes_named =
      forced.config_index && suits(kConfigs[*forced.config_index], mean, groups.ragged, gpu);
  Choice choice{.config_index = takes_named ? *forced.config_index
                                            : preferred_config(family, mean, groups.ragged, gpu)};
  const Config& config = choice.config();
  choice.blocks_per_sm = config.blocks_per_sm;
  if (family != Family::Wgmma) return choice;

  // Shorter stages leave room for more of them.
  if (config.swaps())
    choice.rows = std::min<int>(config.tile.m, round_up(groups.length, kFittedRowStep));
  if (std::min(gpu.sm_count, gpu.largest_cluster) < 2) return choice;
  const Multicast multicast = forced.multicast.value_or(Multicast{});
  const bool takes_multicast =
      takes_named && multicast.blocks() <= 2 && (multicast.m == 1 || !config.swaps());
  choice.multicast = takes_multicast ? multicast : preferred_multicast(config, mean, groups.ragged);
  return choice;
}

}  // namespace tcmm
