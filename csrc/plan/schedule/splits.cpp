#include "plan/schedule/splits.h"

#include <algorithm>
#include <limits>

#include "plan/schedule/occupancy.h"
#include "plan/schedule/shape.h"

namespace tcmm {
namespace {

/// For wider floats and for integers, copies and partial sums together stay within 1.6 times the
/// operands.
int64_t split_budget(const Task& task, const Choice& choice) {
  if (is_half(task.dtype) || task.dtype == Dtype::Code8) return kMaxSplitBytes;
  const auto rows = static_cast<double>(task.a_matrices * task.m + task.b_matrices * task.n);
  const double share = choice.copy_a || choice.copy_b ? 0.3 : 1.5;
  return static_cast<int64_t>(std::min<double>(
      share * rows * static_cast<double>(task.k * size_of(task.dtype)), kMaxSplitBytes));
}

/// Whether filling the last wave is worth a workspace.
bool last_wave_matters(const Task& task, const Choice& choice, const Gpu& gpu) {
  // With a larger output, some tile size nearly fills its last wave.
  constexpr int64_t kMostElementsPerSm = 96 << 10;
  if (choice.config().facts().units == Units::CudaCores)
    return task.matrices * task.m * task.n <= kMostElementsPerSm * gpu.sm_count;
  // Tensor cores run at the power limit, where the busy SMs take up what a few idle ones leave.
  constexpr int64_t kSlotsPerIdleOne = 25;
  const int64_t items = work_items(task, choice);
  const int64_t slots = round_up(items, resident_blocks(choice, gpu));
  return (slots - items) * kSlotsPerIdleOne >= slots;
}

}  // namespace

void add_workspace_splits(const Task& task, const Gpu& gpu, const Choice& unsplit,
                          std::vector<Choice>& choices) {
  if (!task.options.may_split_k() || task.options.saves_memory) return;
  const Config& config = unsplit.config();
  const int64_t tiles = work_items(task, unsplit);
  const int64_t sms = usable_sms(unsplit, gpu);
  const int64_t slots = sms * unsplit.blocks_per_sm;
  const int64_t bytes_each = task.matrices * task.m * task.n * size_of(accumulator_of(task.dtype));
  const int64_t most =
      std::min(ceil_div(task.k, config.tile.k), split_budget(task, unsplit) / bytes_each);
  int last = 1;
  for (const int64_t blocks :
       {sms / 4, sms / 2, sms, slots, config.is_persistent() ? 0 : 2 * slots}) {
    // Multicast pays only when most SMs are loading.
    if (blocks < sms && unsplit.multicast.blocks() > 1) continue;
    const auto splits = static_cast<int>(std::min(blocks / tiles, most));
    if (splits <= last) continue;
    choices.push_back(unsplit.split(splits, SplitK::Workspace));
    last = splits;
  }
}

StreamK stream_k_of(const Task& task, const Choice& choice, const Gpu& gpu) {
  const int64_t items = work_items(task, choice);
  if (choice.split_k != SplitK::Stream) return StreamK(items);
  // On CUDA cores a K tile takes microseconds, so finer cuts pay.
  const Config& config = choice.config();
  constexpr StreamK::Grain kFine{16, 3, 0.5, std::numeric_limits<int>::max()};
  const StreamK::Grain grain = config.facts().units == Units::CudaCores ? kFine : StreamK::Grain{};
  return {items, resident_blocks(choice, gpu), ceil_div(task.k, config.tile.k), grain};
}

int64_t blocks_to_launch(const StreamK& stream, const Choice& choice, const Gpu& gpu) {
  if (choice.split_k != SplitK::Stream) return stream.items();
  return std::min<int64_t>(stream.items(), resident_blocks(choice, gpu));
}

int64_t partial_tile_bytes(const StreamK& stream, const Config& config) {
  return stream.cut_tiles() * stream.parts() * config.tile.m * config.tile.n *
         int64_t{sizeof(float)};
}

void add_stream_k(const Task& task, const Gpu& gpu, const Choice& unsplit,
                  std::vector<Choice>& choices) {
  if (!task.options.may_split_k() || task.options.saves_memory) return;
  if (!last_wave_matters(task, unsplit, gpu)) return;
  const Choice choice = unsplit.split(1, SplitK::Stream);
  const StreamK stream = stream_k_of(task, choice, gpu);
  if (stream.parts() > 1 &&
      partial_tile_bytes(stream, choice.config()) <= split_budget(task, choice)) {
    choices.push_back(choice);
  }
}

void add_per_block_choices(const Task& task, const Gpu& gpu, const Choice& plain,
                           std::vector<Choice>& choices) {
  const size_t first = choices.size();
  choices.push_back(plain);
  add_workspace_splits(task, gpu, plain, choices);
  for (size_t i = first, end = choices.size(); i < end; ++i) {
    Choice spread = choices[i];
    const int64_t share = ceil_div(work_items(task, spread), gpu.sm_count);
    if (share >= spread.blocks_per_sm) continue;
    spread.blocks_per_sm = static_cast<int>(share);
    choices.push_back(spread);
  }
}

}  // namespace tcmm
