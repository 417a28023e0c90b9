#pragma once

#include "kernels/cache_policy.h"
#include "kernels/tiled/async/panel.cuh"
#include "kernels/tiled/async/params.h"

// Copies of an operand's tile into panels. TMA copies an aligned operand. Any other is copied
// element by element into the same layout. Either way, all that lies outside the operand is zero.
namespace tcmm::tiled::async {

/// The first element of an operand's tile.
struct Origin {
  BatchIndex batch;
  int row;
  int k;
};

/// Called by one thread.
TCMM_DEVICE void load_panel(const Side& side, Origin from, uint32_t target, hopper::Mbarrier full) {
#pragma unroll
  for (int dim = 0; dim < kBatchDims; ++dim) from.batch[dim] &= side.batch_mask[dim];
  const bool k_major = side.operand.access.k_major;
  hopper::load_box(side.map, {k_major ? from.k : from.row, k_major ? from.row : from.k, from.batch},
                   target, full, kEvictNormally);
}

TCMM_DEVICE void copy_or_clear(uint32_t target, const float* source, bool copies) {
  asm volatile(
      "{ .reg .pred p; setp.eq.b32 p, %2, 0; cp.async.ca.shared.global [%0], [%1], 4, p; }" ::"r"(
          target),
      "l"(source), "r"(int{copies})
      : "memory");
}

/// Called by all threads, each of which arrives on `full`. A warp copies a few lines of each panel,
/// and a lane one element of each of those. The operand ends `k_left` after the origin.
template <int kWarps>
TCMM_DEVICE void copy_elements(const Side& side, const Origin& from, int k_left, int warp,
                               uint32_t stage, hopper::Mbarrier full) {
  constexpr int kLines = kPanelSide / kWarps;
  static_assert(kLines * kWarps == kPanelSide);
  const Operand& operand = side.operand;
  const bool k_major = operand.access.k_major;
  const int first_line = warp * kLines;
  const int row = k_major ? first_line : lane_index();
  const int k = k_major ? lane_index() : first_line;
  const float* first =
      elements<float>(operand.matrix) +
      operand.matrix.offset(from.batch, int64_t{from.row} + row, int64_t{from.k} + k);
  const int64_t pitch = operand.pitch();
  uint32_t line = stage + side.first_panel * kPanelBytes + first_line * kLineBytes;
  const uint32_t swizzle = k_major ? kChunkBytes : 0;
  const uint32_t byte = lane_index() * sizeof(float) ^ first_line % 8 * swizzle;
  int rows = operand.rows - from.row - row;
#pragma unroll 1
  for (int panel = 0; panel < side.panels; ++panel) {
    const int lines = k_major ? (k < k_left ? rows : 0) : (rows > 0 ? k_left - k : 0);
    const float* element = first;
#pragma unroll
    for (int i = 0; i < kLines; ++i, step_by(element, pitch))
      copy_or_clear(line + i * kLineBytes + (byte ^ i % 8 * swizzle), element, i < lines);
    step_by(first, kPanelSide * operand.matrix.row_stride);
    line += kPanelBytes;
    rows -= kPanelSide;
  }
  full.arrive_after_copies();
}

}  // namespace tcmm::tiled::async
