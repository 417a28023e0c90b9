#pragma once

#include <vector>

#include "core/gpu.h"
#include "plan/choice.h"
#include "plan/schedule/stream_k.h"
#include "plan/task.h"

// Choices that the families with tiles have in common.
namespace tcmm {

/// The most workspace that partial sums may take.
constexpr int64_t kMaxSplitBytes = 64'000'000;

/// Adds the choices that split K through the workspace, sized to fill a quarter of the GPU or more.
void add_workspace_splits(const Task& task, const Gpu& gpu, const Choice& unsplit,
                          std::vector<Choice>& choices);

/// How persistent blocks walk the choice's work items. Only SplitK::Stream cuts any. Its
/// launch has `resident_blocks` blocks, or one for each item if those are fewer.
StreamK stream_k_of(const Task& task, const Choice& choice, const Gpu& gpu);

/// For a kernel whose blocks are persistent only under stream-K.
int64_t blocks_to_launch(const StreamK& stream, const Choice& choice, const Gpu& gpu);

/// The workspace that the accumulators of the cut tiles take.
int64_t partial_tile_bytes(const StreamK& stream, const Config& config);

/// Adds the choice that spreads the last wave over all blocks, if that wave is partly filled.
void add_stream_k(const Task& task, const Gpu& gpu, const Choice& unsplit,
                  std::vector<Choice>& choices);

/// For a kernel with one block per tile: adds `plain` and its split-K variants. Each that has few
/// blocks is added again with a lower `blocks_per_sm`, which spreads them evenly over the SMs.
void add_per_block_choices(const Task& task, const Gpu& gpu, const Choice& plain,
                           std::vector<Choice>& choices);

}  // namespace tcmm
