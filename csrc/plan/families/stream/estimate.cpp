#include "plan/families/stream/estimate.h"

#include <algorithm>
#include <cmath>

#include "plan/families/stream/geometry.h"

namespace tcmm::stream {
namespace {

constexpr double kCacheLine = 128;
constexpr double kDramPage = 512;

/// What one block does.
struct BlockWork {
  double steps;
  double fullness = 1;           ///< The share of a step's arithmetic that is not skipped
  double rows;                   ///< Of both operands, that it loads from L2
  double run_bytes;              ///< The contiguous bytes in a warp's access to the largest matrix
  double row_bytes = kDramPage;  ///< What it reads of each line of an M- or N-major operand
  double staged = 0;  ///< The elements of the narrow operand that each thread stages in a step
  bool loads_vectors = true;
};

BlockWork sliced_work(const Task& task, const Choice& choice) {
  const Config& config = choice.config();
  const Access wide = wide_access(task);
  const int slices = slices_of(task, choice);
  const int64_t step = int64_t{terms_at_once(task, config)} * slices * workspace_splits(choice);
  const double steps = product(ceil_div(task.k, step));
  const int size = size_of(task.dtype);
  if (is_dot(config)) {
    const bool chunks = dot_loads_chunks(task);
    const double rows = product(kDotThreads / slices);
    return {.steps = steps,
            .rows = rows + std::ceil(rows / product(wide_rows(task))),
            .run_bytes = product(slices, chunks ? kLineAlignment : size),
            .loads_vectors = chunks};
  }
  if (is_mma(config)) {
    const double rows = product(kWarps / slices, config.tile.m + config.tile.n);
    return {.steps = steps, .rows = rows, .run_bytes = kCacheLine};
  }
  const int64_t rows = int64_t{kThreads / slices} * kQuad;
  // A run that starts within a cache line fetches part of its neighbour's.
  const bool straddles = wide_rows(task) * size % static_cast<int>(kCacheLine) != 0;
  // Lines that the block reads whole follow one another.
  const bool whole_lines = wide.k_major ? step >= task.k : rows >= wide_rows(task);
  return {
      .steps = steps,
      .rows = product(std::min(rows, wide_rows(task)) +
                      std::min<int64_t>(config.tile.n, narrow_rows(task))),
      .run_bytes = whole_lines ? kCacheLine : product(wide.k_major ? slices * kQuad : rows, size),
      .row_bytes =
          wide.k_major || whole_lines ? kDramPage : product(rows, size) / (straddles ? 2 : 1),
      .staged = product(slices, config.tile.n, config.tile.k) / kThreads,
      .loads_vectors = wide.aligned};
}

BlockWork outer_work(const Task& task, const Config& config) {
  const auto [across, down, depth] = outer_shape(task, config);
  const double steps = product(ceil_div(task.k, depth));
  return {.steps = steps,
          .fullness = product(round_up(task.k, kQuad)) / steps / config.tile.k,
          .rows = product(down * config.tile.m + across * config.tile.n),
          .run_bytes = across == task.n ? kCacheLine : product(across, size_of(task.out_dtype))};
}

}  // namespace

double estimate_microseconds(const Candidate& candidate) {
  const auto& [task, choice, config, gpu, model] = candidate;
  const Costs& shared = model.stream;
  const ConfigCosts& costs = model.stream_configs[choice.config_index];
  const BlockWork work = is_outer(config) ? outer_work(task, config) : sliced_work(task, choice);
  const int splits = workspace_splits(choice);
  const double per_sm = std::ceil(product(blocks_per_split(task, choice), splits) / gpu.sm_count);
  const double waves = std::ceil(per_sm / config.blocks_per_sm);
  const double pieces = std::max(kCacheLine / work.run_bytes - 1, 0.0);
  const double page_pieces = std::max(kDramPage / work.row_bytes - 1, 0.0);

  const double dram = candidate.dram() * shared.dram *
                      (1 + pieces * shared.short_run_dram + page_pieces * shared.short_row_dram);
  const double megabytes = work.rows * product(task.k, size_of(task.dtype)) / splits / kMegabyte;
  const double step = costs.step * work.fullness * (1 + pieces * shared.short_run_step) *
                      (work.loads_vectors ? 1 : 1 + shared.element_step);
  const bool stages_halves = is_half(task.dtype) && !is_dot(config);
  const double step_latency = costs.step_latency * (stages_halves ? 1 + shared.half_latency : 1) +
                              work.staged * shared.staged_element;
  const int slices = slices_of(task, choice);
  const double joining =
      is_narrow(config) ? waves * slices * shared.serial_join : std::log2(slices) * shared.join;
  return costs.start_up + joining + candidate.workspace_reduction() * shared.reduction +
         slowest({dram, per_sm * megabytes * shared.sm_read,
                  per_sm * (work.steps * step + costs.finish),
                  waves * (work.steps * step_latency + costs.finish_latency)});
}

}  // namespace tcmm::stream
