#include "plan/cost/tiles.h"

#include <algorithm>

#include "plan/schedule/occupancy.h"
#include "plan/schedule/shape.h"
#include "plan/schedule/splits.h"
#include "plan/steps/copy.h"

namespace tcmm {

double tile_microseconds(const Candidate& candidate, const TileWork& work) {
  const auto& [task, choice, config, gpu, model] = candidate;
  const TileCosts& costs = model.tiles;
  const int sms = usable_sms(choice, gpu);
  const auto per_sm = product(ceil_div(work.items, sms));
  auto waves = product(ceil_div(work.items, sms * choice.blocks_per_sm));
  const double mean_per_sm = product(work.items) / gpu.sm_count;
  // When SMs have room to spare, some get one block more than they need while others idle.
  const bool has_room = choice.blocks_per_sm > per_sm;
  double busiest = per_sm + (has_room ? costs.crowding * std::min(mean_per_sm, 1.0) : 0);
  const double start = work.start.value_or(has_room ? 0
                                           : leaves_room_for_next_kernel(work.items, sms, false)
                                               ? costs.start_on_idle_sms
                                               : costs.late_start);

  // Stream-K shortens the last wave to this share of a tile, and then joins the parts.
  double last_wave = 1;
  double joining = 0;
  if (choice.split_k == SplitK::Stream) {
    const StreamK stream = stream_k_of(task, choice, gpu);
    waves = product(ceil_div(work.items, resident_blocks(choice, gpu)));
    last_wave = stream.longest_part() / work.steps;
    joining = costs.stream_start_up + costs.stream_part * stream.parts() *
                                          product(config.tile.m, config.tile.n) / (128 * 128);
    busiest = (waves - 1 + last_wave) * choice.blocks_per_sm;
  }

  // The latency of one block's tiles, one after another.
  const double mainloop = work.steps * work.step_alone;
  const double later_store = work.exposed_store
                                 ? std::max(work.store - mainloop, 0.0) * *work.exposed_store
                                 : work.store * costs.later_store;
  const double latency = (waves - 1 + last_wave) * mainloop + (waves - 1) * later_store;

  // The busiest SM's arithmetic, and its loads.
  const double compute = busiest * work.steps * work.step +
                         (work.exposed_store ? 0 : (per_sm - 1) * work.store * costs.store_issue);
  const double sm_reads =
      busiest * work.steps * (work.a.megabytes() + work.b.megabytes()) * costs.sm_read;

  // When many SMs read the same cache line, their reads are partly merged on the way from L2. So
  // the crossbar carries about the geometric mean of the bytes requested and the distinct bytes.
  const double a_from_l2 = product(work.items, work.steps) * work.a.megabytes() / work.a.readers;
  const double b_from_l2 = product(work.items, work.steps) * work.b.megabytes() / work.b.readers;
  const double crossbar = (std::sqrt(a_from_l2 * candidate.a_megabytes()) +
                           std::sqrt(b_from_l2 * candidate.b_megabytes())) *
                          costs.l2_crossbar;
  const double energy =
      mean_per_sm * work.steps * work.step_energy + (a_from_l2 + b_from_l2) * costs.l2_energy;

  // DRAM reaches its bandwidth only if all SMs read from start to end.
  const double idle = (last_wave < 1 ? busiest : per_sm) * gpu.sm_count / product(work.items) - 1;
  const double dram = candidate.dram() * (1 + work.extra_dram + idle * costs.dram_idle_sms +
                                          (per_sm > 1 ? costs.dram_waves : 0));
  return start + joining + work.store +
         slowest({latency, compute, energy, sm_reads, crossbar, dram, work.queueing});
}

double per_block_microseconds(const Candidate& candidate, const BlockCosts& costs,
                              double word_loads) {
  const auto& [task, choice, config, gpu, model] = candidate;
  TileWork work{
      .items = work_items(task, choice),
      .steps = product(ceil_div(ceil_div(task.k, config.tile.k), choice.splits)),
      .a = step_load(candidate, task.m, config.tile.m, task.a, choice.copy_a),
      .b = step_load(candidate, task.n, config.tile.n, task.b, choice.copy_b),
      .step = costs.step * unaligned_factor(candidate, word_loads, model.tiles.element_step),
      .step_alone = costs.step_alone * unaligned_factor(candidate, model.tiles.word_latency,
                                                        model.tiles.element_latency),
      .step_energy = costs.step_energy,
      .store = costs.store * epilogue_factor(candidate),
      .extra_dram = model.tiles.dram_by_threads};
  for (StepLoad* load : {&work.a, &work.b}) load->bytes *= 1 + pitch_extra(candidate, *load);
  return costs.start_up + candidate.copies() + tile_microseconds(candidate, work) +
         candidate.workspace_reduction();
}

StepLoad step_load(const Candidate& candidate, int64_t rows, int tile_rows, const Access& access,
                   bool copied) {
  constexpr int64_t kSectorBytes = 32;
  const Task& task = candidate.task;
  const Config& config = candidate.config;
  const int64_t k = std::min<int64_t>(task.k, config.tile.k);
  const int64_t present = std::min<int64_t>(rows, tile_rows);
  // An integer step loads one limb of each operand, but a step of an fp32 mode loads all the
  // pieces.
  const MathFacts math = config.facts();
  const int element_bytes =
      size_of(math.pieces > 1 ? task.dtype : copied_dtype(math.cut, task.dtype));
  const int64_t line = std::max((access.k_major ? k : present) * element_bytes, kSectorBytes);
  const int64_t length = access.k_major ? task.k : rows;
  return {.bytes = product(line, access.k_major ? present : k),
          .pitch = (copied ? padded_pitch(config, length, element_bytes) : length) * element_bytes};
}

double pitch_extra(const Candidate& candidate, const StepLoad& load) {
  if (!load.straddles()) return 0;
  const TileCosts& costs = candidate.model.tiles;
  return load.pitch % 32 == 0 ? costs.odd_sector_pitch : costs.odd_pitch;
}

double unaligned_factor(const Candidate& candidate, double word_extra, double element_extra) {
  const auto extra = [&](const Access& access, bool copied, int lines) {
    if (copied || access.aligned) return 0.0;
    return lines * (access.word_aligned ? word_extra : element_extra);
  };
  const Tile& tile = candidate.config.tile;
  return 1 + (extra(candidate.task.a, candidate.choice.copy_a, tile.m) +
              extra(candidate.task.b, candidate.choice.copy_b, tile.n)) /
                 (tile.m + tile.n);
}

double epilogue_factor(const Candidate& candidate) {
  const TileCosts& costs = candidate.model.tiles;
  if (candidate.task.output.reads_matrix) return 1 + costs.matrix_input;
  return candidate.pays_for_activation() ? 1 + costs.activation : 1;
}

}  // namespace tcmm
