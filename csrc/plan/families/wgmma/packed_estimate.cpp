#include "plan/families/wgmma/packed_estimate.h"

#include <algorithm>

#include "plan/schedule/occupancy.h"
#include "plan/schedule/shape.h"
#include "plan/schedule/splits.h"

namespace tcmm::wgmma {

double packed_microseconds(const Candidate& candidate) {
  const auto& [task, choice, config, gpu, model] = candidate;
  const Costs& costs = model.wgmma;
  const ConfigCosts& own = model.wgmma_configs[choice.config_index];
  const int64_t items = work_items(task, choice);
  const int64_t blocks = resident_blocks(choice, gpu);
  const auto steps = product(ceil_div(ceil_div(task.k, config.tile.k), choice.splits));
  const double accumulators = product(config.tile.m, config.tile.n) / (128 * 128);

  // Room for two blocks on each SM does not let a GPC's last few SMs hold another cluster.
  Choice alone = choice;
  alone.blocks_per_sm = 1;
  auto tiles_per_sm = product(ceil_div(items, usable_sms(alone, gpu)));
  double joining = 0;
  if (choice.split_k == SplitK::Stream) {
    const StreamK stream = stream_k_of(task, choice, gpu);
    const int64_t whole_waves = items / blocks;
    tiles_per_sm = (product(whole_waves) + stream.longest_part() / steps) * choice.blocks_per_sm;
    const bool has_fillers = stream.parts() * stream.cut_tiles() > blocks;
    joining = (costs.packed_stream + costs.packed_stream_part * stream.parts() * accumulators) *
              (has_fillers ? 1 + costs.packed_fillers : 1);
  } else if (choice.split_k == SplitK::Cluster) {
    joining = costs.packed_cluster + costs.packed_cluster_rank * choice.splits +
              costs.packed_cluster_tile * accumulators;
  }
  // With room to spare, some SMs get a second block while others have none.
  const bool has_room =
      items <= gpu.sm_count && choice.blocks_per_sm > 1 && choice.split_k != SplitK::Stream;
  if (has_room && choice.splits > 1)
    tiles_per_sm += costs.packed_crowding * product(items) / gpu.sm_count;

  const bool shares_sm = choice.blocks_per_sm > 1 && tiles_per_sm > 1;
  const double step =
      (shares_sm ? own.step : own.step_alone) +
      (bits_of(task.weight_format) == 8 ? costs.packed_bytes * config.tile.k / 128 : 0);
  const double energy = product(items, steps) / gpu.sm_count * own.step_energy;
  // SMs get equal shares of the bandwidth, so one with more tiles than the mean ends last.
  const double excess = items > gpu.sm_count ? tiles_per_sm * gpu.sm_count / product(items) - 1 : 0;
  const double dram = candidate.b_megabytes() * bits_of(task.weight_format) / 16 *
                      costs.packed_read * (1 + costs.packed_imbalance * std::max(excess, 0.0));
  const double rows_stored = product(std::min<int64_t>(task.m, config.tile.m)) / config.tile.m;
  return own.start_up + (has_room ? 0 : costs.packed_late_start) + candidate.copies() +
         slowest({tiles_per_sm * steps * step, energy, dram}) + joining +
         product(ceil_div(items, blocks)) * own.register_store * rows_stored;
}

}  // namespace tcmm::wgmma
