#include "plan/families/stream/half_mma_estimate.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "plan/cost/tiles.h"
#include "plan/families/stream/geometry.h"

namespace tcmm::stream {
namespace {

/// What one operand costs a warp.
struct OperandLoads {
  double rows;
  double extra_step;
  double extra_latency;
  double l1;  ///< For each term
  double extra_dram;
};

OperandLoads loads_of(const Candidate& candidate, int64_t all_rows, const Access& access) {
  const Costs& costs = candidate.model.stream;
  const Tile& tile = candidate.config.tile;
  const int64_t length = access.k_major ? candidate.task.k : all_rows;
  const int width = access.word_aligned ? static_cast<int>(std::gcd(length, kQuad)) : 1;
  const double rows = product(all_rows) / product(ceil_div(all_rows, tile.m));
  // A load has a lane for every fourth row, and short rows share cache lines.
  const double lines = access.k_major
                           ? rows / kQuad * std::min(product(length) / 16, 1.0) * costs.k_major_line
                           : kQuad * costs.major_line;
  return {.rows = rows,
          .extra_step = width == 1   ? costs.single_loads
                        : width == 2 ? costs.pair_loads
                                     : 0,
          .extra_latency = width == 1 ? costs.single_latency : 0,
          .l1 = lines / width,
          .extra_dram = length > 2 * tile.m ? costs.half_long_lines : 0};
}

/// The passes that a tile takes through the general store. A task does not say whether an addend
/// is aligned, but an unaligned one seldom comes with an aligned output.
double strips_of(const Task& task, const Choice& choice) {
  const bool stores_chunks = task.output.aligned && task.output.fits_registers &&
                             is_half(task.out_dtype) && !task.output.activates &&
                             choice.split_k != SplitK::Workspace;
  return stores_chunks ? 0 : task.m > kStripRows ? 2 : 1;
}

}  // namespace

double half_mma_microseconds(const Candidate& candidate) {
  const auto& [task, choice, config, gpu, model] = candidate;
  const Costs& shared = model.stream;
  const ConfigCosts& costs = model.stream_configs[choice.config_index];
  const OperandLoads a = loads_of(candidate, task.m, task.a);
  const OperandLoads b = loads_of(candidate, task.n, task.b);
  const int slices = slices_of(task, choice);
  const int splits = workspace_splits(choice);
  const double steps = product(ceil_div(task.k, int64_t{config.tile.k} * slices * splits));
  const double terms = product(task.k, kWarps / slices) / splits;  // Of all a block's tiles
  const double per_sm = std::ceil(product(blocks_per_split(task, choice), splits) / gpu.sm_count);
  const double waves = std::max(per_sm / config.blocks_per_sm, 1.0);
  const double strips = strips_of(task, choice) * epilogue_factor(candidate);
  const double joining = slices > 1 ? shared.half_join : 0;

  const double wide_extra = (b_is_wide(task) ? b : a).extra_dram;
  const double dram =
      candidate.dram() * shared.half_dram * (1 + wide_extra) +
      (strips > 0 ? candidate.out_megabytes(task.out_dtype) * shared.strip_megabyte : 0);
  const double loading =
      terms * (a.l1 + b.l1 + (a.rows + b.rows) * 2 / kMegabyte * shared.half_sm_read);
  const double issuing = steps * costs.step * (1 + a.extra_step + b.extra_step) + costs.finish +
                         joining + strips * shared.strip / slices;
  const double latency = steps * costs.step_latency * (1 + a.extra_latency + b.extra_latency) +
                         costs.finish_latency +
                         (task.output.reads_matrix ? shared.addend_latency : 0) + joining +
                         strips * shared.strip_latency;
  return costs.start_up + candidate.workspace_reduction() * shared.reduction +
         slowest({dram, per_sm * loading, per_sm * issuing, waves * latency});
}

}  // namespace tcmm::stream
