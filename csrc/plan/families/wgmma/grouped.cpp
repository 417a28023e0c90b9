#include "plan/families/wgmma/grouped.h"

#include <algorithm>

#include "plan/cost/candidate.h"
#include "plan/schedule/grouped.h"

namespace tcmm::wgmma {
namespace {

/// Ping-pong hides the epilogue. The wider tile loads less, which counts only in many long tiles,
/// and it may fit N much better.
bool prefers_wide_tile(const Task& mean, const Gpu& gpu) {
  const double waves =
      product(mean.matrices, ceil_div(mean.m, 128), ceil_div(mean.n, 256)) / gpu.sm_count;
  return (mean.k >= 1024 && waves >= 16) || 5 * round_up(mean.n, 192) > 6 * round_up(mean.n, 256);
}

Multicast preferred_multicast(const Config& config, const Task& mean, Ragged ragged) {
  if (ragged == Ragged::K && mean.m > config.tile.m) return {2, 1};
  const bool has_two_columns = mean.n > config.output_columns();
  return has_two_columns && mean.m >= kFittedRowStep ? Multicast{1, 2} : Multicast{};
}

}  // namespace

int preferred_for_groups(const Task& mean, Ragged ragged, const Gpu& gpu) {
  constexpr int kWide = config_named("wgmma_grouped_128x256");
  if (mean.gated) return config_named("wgmma_grouped_gated");
  if (ragged == Ragged::K)
    return prefers_wide_tile(mean, gpu) ? kWide : config_named("wgmma_grouped_turns");
  // Tiles of unequal heights fall out of step, and over a long K then miss one another in L2.
  const bool needs_even_tiles = mean.k > 16384 && mean.m > 320;
  return needs_even_tiles || !is_half(mean.out_dtype) ? kWide
                                                      : config_named("wgmma_grouped_swapped");
}

void choose_height_and_multicast(const Task& mean, const Groups& groups, const Gpu& gpu,
                                 Choice& choice) {
  const Config& config = choice.config();
  // Shorter stages leave room for more of them.
  if (config.has_fitted_height())
    choice.rows = std::min<int>(config.tile.m, round_up(groups.length, kFittedRowStep));
  if (std::min(gpu.sm_count, gpu.largest_cluster) < 2) return;
  const ForcedKernel forced = mean.options.kernel.value_or(ForcedKernel{});
  const Multicast multicast = forced.multicast.value_or(Multicast{});
  const bool takes_forced = forced.config_index == choice.config_index && multicast.blocks() <= 2 &&
                            (multicast.m == 1 || !config.has_fitted_height());
  choice.multicast = takes_forced ? multicast : preferred_multicast(config, mean, groups.ragged);
}

}  // namespace tcmm::wgmma
