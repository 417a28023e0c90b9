#include "plan/families/tiled/async.h"

#include <algorithm>

#include "plan/cost/tiles.h"
#include "plan/schedule/occupancy.h"
#include "plan/schedule/shape.h"
#include "plan/schedule/splits.h"
#include "plan/steps/copy.h"

namespace tcmm::tiled {
namespace {

void add_schedules(const Task& task, const Gpu& gpu, Choice choice, std::vector<Choice>& choices) {
  add_per_block_choices(task, gpu, choice, choices);
  add_stream_k(task, gpu, choice, choices);
  // Fewer blocks cut a small product into fewer parts.
  if (work_items(task, choice) >= resident_blocks(choice, gpu)) return;
  choice.blocks_per_sm = (choice.blocks_per_sm + 1) / 2;
  add_stream_k(task, gpu, choice, choices);
}

/// The time in which an SM takes each of its `blocks` through one K tile.
double step_of(const Candidate& candidate, int64_t blocks) {
  constexpr int kThreadsPerRound = 128;  // A warp for each of an SM's schedulers
  const auto& [task, choice, config, gpu, model] = candidate;
  const AsyncCosts& costs = model.async_configs[choice.config_index];
  double step = costs.step;
  double stall = costs.stall;
  const auto add_panels = [&](const Access& access, bool copied, int rows) {
    const double panels = product(rows) / kPanelSide;
    if (access.k_major) step += panels * model.tiled.transposed_panel;
    if (access.aligned || copied) return;
    step += panels * model.tiled.copied_panel;
    stall += panels * model.tiled.copied_latency;
  };
  add_panels(task.a, choice.copy_a, config.tile.m);
  add_panels(task.b, choice.copy_b, config.tile.n);
  const auto warps = product(ceil_div(blocks * config.subtiles(), kThreadsPerRound));
  return warps * step * kThreadsPerRound / config.subtiles() + stall / warps;
}

}  // namespace

void add_async_choices(const Task& task, const Gpu& gpu, const Choice& plain,
                       std::vector<Choice>& choices) {
  add_schedules(task, gpu, plain, choices);
  // An operand that many tiles read is worth aligning first, so that TMA can load it.
  const Config& config = plain.config();
  const auto is_worth_copying = [&](const Access& access, int64_t matrices, int64_t rows,
                                    int64_t readers) {
    return !access.aligned && readers > 2 && can_copy(task, config, matrices, rows);
  };
  Choice copying = plain;
  copying.copy_a =
      is_worth_copying(task.a, task.a_matrices, task.m, ceil_div(task.n, config.tile.n));
  copying.copy_b =
      is_worth_copying(task.b, task.b_matrices, task.n, ceil_div(task.m, config.tile.m));
  if (copying != plain) add_schedules(task, gpu, copying, choices);
}

double async_microseconds(const Candidate& candidate) {
  constexpr int kShortestStep = 8;
  const auto& [task, choice, config, gpu, model] = candidate;
  const Costs& family = model.tiled;
  const AsyncCosts& costs = model.async_configs[choice.config_index];
  const double steps = choice.splits == 1
                           ? product(round_up(task.k, kShortestStep)) / config.tile.k
                           : product(ceil_div(ceil_div(task.k, config.tile.k), choice.splits));
  const double store = costs.store * epilogue_factor(candidate);
  const auto wave = [&](int64_t blocks, double length) {
    return length * step_of(candidate, blocks) + product(blocks) * store;
  };

  const int64_t items = work_items(task, choice);
  const int64_t resident = resident_blocks(choice, gpu);
  const double full_wave = wave(choice.blocks_per_sm, steps);
  const int64_t full_waves = items / resident;
  double time = product(full_waves) * full_wave;
  if (choice.split_k == SplitK::Stream) {
    const StreamK stream = stream_k_of(task, choice, gpu);
    const double accumulators = product(config.subtile.m, config.subtile.n);
    time += wave(choice.blocks_per_sm, stream.longest_part()) + family.join_start_up +
            stream.parts() * (family.join_part + accumulators * family.join_accumulator);
  } else if (items % resident != 0) {
    // Blocks go to whichever SM has room, so some get more than their share.
    const double even = wave(ceil_div(items % resident, gpu.sm_count), steps);
    time += even + family.crowding * std::min(full_wave - even, full_wave / 2);
  }
  const double dram = family.dram * candidate.dram();
  return costs.start_up + candidate.copies() + slowest({time, dram}) +
         family.exposed_dram * std::min(time, dram) + candidate.workspace_reduction();
}

}  // namespace tcmm::tiled
