#pragma once

#include "device/dependent_launch.cuh"
#include "device/hopper/tma.cuh"
#include "kernels/wgmma/ring.cuh"

// Scales that vary along K arrive with the last stage of their span. One producer warp copies them
// by cp.async, which takes any strides, as TMA would not.
namespace tcmm::wgmma {

/// Where a stage's scales lie in shared memory.
template <class C>
struct ScaleSlot {
  uint32_t rows;
  uint32_t block;  ///< B's, for Scaling::Blocks

  TCMM_DEVICE ScaleSlot(const Params& params, const Ring& ring, Ring::Ticket stage)
      : rows(ring.shared() + params.scales_offset + ring.index_of(stage) * params.scale_slot_bytes),
        block(Barriers{ring.shared()}.block_scale(ring.index_of(stage))) {}

  TCMM_DEVICE uint32_t row(int index) const { return rows + 4 * index; }

  /// The four columns of each 16 that a lane holds share a chunk.
  TCMM_DEVICE uint32_t column(int index) const {
    return row(C::kTileM + index / 16 * 16 + index % 8 / 2 * 4 + index / 8 % 2 * 2 + index % 2);
  }
};

/// Walks along K through the scales of a lane's rows of one operand, which are 32 apart.
class ScaleCursor {
 public:
  TCMM_DEVICE ScaleCursor(const Scale& scale, const BatchIndex& batch, int row, int rows, int span)
      : scale_(scale),
        source_(elements<float>(scale.factors) +
                scale.factors.offset(batch, row >> scale.row_bits, span)),
        rows_left_(rows - row) {}

  /// Copies one span's, and moves on to the next. Those of rows outside the operand are left as
  /// they were, since their results are never stored.
  template <int kRows>
  TCMM_DEVICE void copy(uint32_t target) {
    const float* source = source_;
    const int64_t step = scale_.row_bits > 0 ? 0 : kWarpSize * scale_.factors.row_stride;
#pragma unroll
    for (int row = 0; row < kRows; row += kWarpSize, step_by(source, step))
      copy_word_async_if(row < rows_left_, target + 4 * row, source);
    step_by(source_, scale_.factors.col_stride);
  }

 private:
  const Scale& scale_;
  const float* source_;
  int rows_left_;
};

template <class C>
TCMM_DEVICE void load_scales_of(const Params& params, const Work& work, Ring& ring) {
  using Slot = ScaleSlot<C>;
  static_assert(kScaleBlock % C::kTileM == 0 && kScaleBlock % C::kTileN == 0,
                "a tile must lie in one block of each operand");
  const Scales& scales = params.scales;
  const Output& output = params.gemm.output;
  const bool by_blocks = scales.scaling == Scaling::Blocks;
  const int lane = lane_index_here();
  const BatchIndex batch = params.gemm.batch.index(work.matrix);
  const int span = work.k_begin >> scales.span_bits;
  const int col = work.col + lane;
  const int cols = by_blocks && lane > 0 ? 0 : output.n;
  ScaleCursor a(scales.a, batch, work.row + lane, output.m, span);
  ScaleCursor b(scales.b, batch, col, cols, span);
  [[maybe_unused]] ScaleCursor up(scales.up, batch, col, cols, span);

  const int end = work.k_begin + work.k_tiles;
#pragma unroll 1
  for (int next = work.k_begin + 1; next <= end; ++next, ring.advance()) {
    ring.wait_until_empty();
    if (next == end || (next & ((1 << scales.span_bits) - 1)) == 0) {
      const Slot slot(params, ring, ring.ticket());
      a.copy<C::kTileM>(slot.row(lane));
      if (by_blocks) {
        b.copy<1>(slot.block);
      } else {
        b.copy<C::kOutputColumns>(slot.column(lane));
        if constexpr (C::kStore == Store::Gating)
          up.copy<C::kOutputColumns>(slot.column(lane) + 4 * C::kOutputColumns);
      }
    }
    ring.full().arrive_after_copies();
  }
}

/// The whole job of the last producer warp.
template <class C>
TCMM_DEVICE void load_scales(const Params& params, Ring ring) {
  const Gemm& gemm = params.gemm;
  Barriers::wait_until_ready(params.multicast_blocks);
  if constexpr (!C::kHasOneAccumulatorSet && C::kLoops != loop(kAfterSumLoop)) {
    if (params.scales.scaling == Scaling::AfterSum) return;
    wait_for_previous_kernel();
    for (uint32_t item = blockIdx.x; item < gemm.stream.items(); item = item_after<C>(gemm, item))
      load_scales_of<C>(params, work_at<C>(gemm, item), ring);
    wait_for_all_async_copies();
  }
}

}  // namespace tcmm::wgmma
