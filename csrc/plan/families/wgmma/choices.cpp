#include "plan/families/wgmma/choices.h"

#include <algorithm>
#include <iterator>

#include "plan/families/wgmma/geometry.h"
#include "plan/schedule/shape.h"
#include "plan/schedule/splits.h"

namespace tcmm::wgmma {
namespace {

/// Up to this K, the gap between tiles is costly enough to be worth hiding with more blocks per SM.
constexpr int64_t kShortK = 1024;

/// All the blocks must be resident at once, and the partial sums must fit where the stages were.
void add_cluster_splits(const Task& task, const Gpu& gpu, const Choice& unsplit,
                        std::vector<Choice>& choices) {
  const Config& config = unsplit.config();
  const int64_t tiles = work_items(task, unsplit);
  const int64_t k_tiles = ceil_div(task.k, config.tile.k);
  const int64_t slots = int64_t{usable_sms(unsplit, gpu)} * unsplit.blocks_per_sm;
  const SharedLayout layout = shared_layout(task, unsplit, gpu);
  for (const int splits : {2, 3, 4, 6, 8}) {
    const Choice split = unsplit.split(splits, SplitK::Cluster);
    if (splits > k_tiles || tiles * splits > slots || split.cluster_size() > gpu.largest_cluster)
      break;
    if (partial_sum_bytes(config, splits) <= layout.stages * layout.stage_bytes)
      choices.push_back(split);
  }
}

void add_splits(const Task& task, const Gpu& gpu, const Choice& unsplit,
                std::vector<Choice>& choices) {
  const Config& config = unsplit.config();
  if (!task.options.may_split_k() || !can_split_k(config)) return;
  if (can_split_in_cluster(config)) add_cluster_splits(task, gpu, unsplit, choices);
  if (can_stream_k(config)) add_stream_k(task, gpu, unsplit, choices);
  // The reduction kernel cannot unscale or repair a sum, and a paired store cannot write a partial
  // one.
  if (!config.facts().scales_rows() && config.store != Store::Paired)
    add_workspace_splits(task, gpu, unsplit, choices);
}

/// Gives a swapped tile the least height that needs no more waves than the tallest does, plus
/// `extra_waves`.
void fit_rows(const Task& task, const Gpu& gpu, int extra_waves, Choice& choice) {
  if (!choice.config().has_fitted_height()) return;
  choice.rows = 0;
  const Schedule::Shape tallest = schedule_shape(task, choice);
  const int64_t sms = usable_sms(choice, gpu);
  const int64_t waves = ceil_div(tallest.items(), sms) + extra_waves;
  const int64_t down = waves * sms / (tallest.items() / tallest.clusters_m()) * choice.multicast.m;
  choice.rows = std::max(static_cast<int>(round_up(ceil_div(task.m, down), kSwappedRowStep)),
                         kFewestSwappedRows);
}

void add_multicasts(const Task& task, const Gpu& gpu, int extra_waves, Choice choice,
                    std::vector<Choice>& choices) {
  const Config& config = choice.config();
  for (const Multicast multicast : kMulticasts) {
    // Clusters of four can use only 120 of the 132 SMs. That pays only in half precision and
    // TF32, where L2 bandwidth is the limit.
    if (multicast.blocks() > 2 && config.store == Store::General) continue;
    if (multicast.blocks() > std::min(gpu.sm_count, gpu.largest_cluster)) continue;
    choice.multicast = multicast;
    fit_rows(task, gpu, extra_waves, choice);
    const bool half_outside = task.m <= multicast.m / 2 * choice.tile_rows() ||
                              task.n <= multicast.n / 2 * config.output_columns();
    if (half_outside || !fits_in_a_grid(task, choice)) continue;
    // If there are only a few clusters of four, they may all land in half of the GPCs and get half
    // of the bandwidth.
    const int fewest = multicast.blocks() == 2 ? gpu.sm_count / 3 : gpu.sm_count * 2 / 3;
    const int64_t items = work_items(task, choice);
    if (items >= fewest) choices.push_back(choice);
    // An output of a few tiles is bound by DRAM, which multicast does not relieve.
    if (items > Multicast::kMostBlocks) add_splits(task, gpu, choice, choices);
  }
}

void add_forced_multicast(const Task& task, const Gpu& gpu, Choice choice, Multicast multicast,
                          std::vector<Choice>& choices) {
  choice.multicast = multicast;
  choice.blocks_per_sm = 1;
  fit_rows(task, gpu, 0, choice);
  if (choice.config().load != Load::Tma || !fits_in_a_grid(task, choice)) return;
  choices.push_back(choice);
  add_splits(task, gpu, choice, choices);
}

/// Blocks drift out of step after their first tile, so a blocked raster helps only when there is a
/// single wave. It also needs an idle GPU at launch, which rules out a copy just before it.
void add_blocked_raster(const Task& task, const Gpu& gpu, Choice choice,
                        std::vector<Choice>& choices) {
  // With fewer along a side, one operand streams from DRAM, and multicast shares it more surely.
  constexpr int kFewestTiles = 6;
  const Schedule::Shape shape = schedule_shape(task, choice);
  if (choice.copy_a || choice.copy_b || shape.items() > gpu.sm_count ||
      std::min(shape.clusters_m(), shape.clusters_n()) < kFewestTiles) {
    return;
  }
  choice.blocked_raster = true;
  choices.push_back(choice);
}

/// Room for a second block per SM is always useful, since it lets the next kernel set up early.
/// Room for more is useful only if there are tiles to fill it; otherwise blocks crowd onto a few
/// SMs.
bool uses_its_occupancy(const Choice& choice, int64_t tiles, const Task& task, const Gpu& gpu) {
  const int64_t needed = ceil_div(tiles * choice.splits, gpu.sm_count);
  return choice.blocks_per_sm <= 2 || needed == choice.blocks_per_sm ||
         (needed > choice.blocks_per_sm && task.k <= kShortK);
}

void add_swapped(const Task& task, const Gpu& gpu, Choice choice, std::vector<Choice>& choices) {
  for (const int extra_waves : {0, 1}) {
    const int taller = choice.rows;
    fit_rows(task, gpu, extra_waves, choice);
    if (extra_waves > 0 && (choice.rows == taller || choice.rows == kFewestSwappedRows)) return;
    if (!fits_in_a_grid(task, choice)) return;
    choices.push_back(choice);
    add_blocked_raster(task, gpu, choice, choices);
    add_multicasts(task, gpu, extra_waves, choice, choices);
  }
}

}  // namespace

void add_variants(const Task& task, const Gpu& gpu, Choice plain, std::vector<Choice>& choices) {
  if (const auto& forced = task.options.kernel; forced && forced->multicast)
    return add_forced_multicast(task, gpu, plain, *forced->multicast, choices);
  if (plain.config().has_fitted_height()) return add_swapped(task, gpu, plain, choices);

  const int64_t tiles = work_items(task, plain);
  // If several blocks fitted on an SM, the GPU would still spread them over all SMs, including the
  // carved-out ones.
  const int most_per_sm = gpu.has_carveout ? 1 : plain.config().blocks_per_sm;
  const auto first = std::ssize(choices);
  for (plain.blocks_per_sm = 1; plain.blocks_per_sm <= most_per_sm; ++plain.blocks_per_sm) {
    choices.push_back(plain);
    add_splits(task, gpu, plain, choices);
    if (plain.blocks_per_sm == 1 && plain.config().load == Load::Tma) {
      add_blocked_raster(task, gpu, plain, choices);
      add_multicasts(task, gpu, 0, plain, choices);
    }
  }
  const auto is_idle = [&](const Choice& choice) {
    return !uses_its_occupancy(choice, tiles, task, gpu);
  };
  choices.erase(std::remove_if(choices.begin() + first, choices.end(), is_idle), choices.end());
}

}  // namespace tcmm::wgmma
