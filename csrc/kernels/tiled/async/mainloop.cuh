#pragma once

#include "kernels/tiled/async/panel_loader.cuh"
#include "kernels/tiled/thread_tile.cuh"

namespace tcmm::tiled::async {

/// Sums a block's tiles over K, through a ring of stages. Every warp loads, transposes and
/// multiplies. While they wait for each other, once for each K tile, the SM's other blocks work.
template <int kConfig>
class Mainloop {
 public:
  using Accumulators = ThreadTile<float, kConfig>;
  static constexpr int kWarps = kConfigs[kConfig].subtiles() / kWarpSize;

  /// Called by the whole block. It touches no global memory.
  TCMM_DEVICE Mainloop(const Params& params, uint32_t shared, int warp)
      : params_(params), shared_(shared), warp_(warp) {
    if (threadIdx.x < kStages) {
      const auto arrivals = [](const Side& side) {
        return side.operand.access.aligned ? 1 : kWarps * kWarpSize;
      };
      barrier_of(threadIdx.x).init(arrivals(params.sides[0]) + arrivals(params.sides[1]));
      hopper::publish_barriers();
    }
    if (loads_by_tma()) hopper::prefetch_map(params.sides[warp].map);
    __syncthreads();
  }

  /// No warp may still be using the stages. On return, other warps may be reading the last one.
  TCMM_DEVICE void run(const Work& work, const BatchIndex& batch, Accumulators& accum) {
    const int k_begin = work.k_begin * kTile.k;
    const auto length = static_cast<int>(min(static_cast<uint32_t>(params_.gemm.k - k_begin),
                                             static_cast<uint32_t>(work.k_tiles) * kTile.k));
    const int k_end = k_begin + length;

    // Loads run ahead by all stages but one, so the first rounds only load.
    uint32_t target = stage_;
#pragma unroll 1
    for (int to_load = length; to_load > -kAhead; to_load -= kTile.k) {
      const bool multiplies = to_load <= length - kAhead;
      if (multiplies) receive();
      if (to_load > 0) load(work, batch, k_end - to_load, to_load, target);
      target = after(target);
      if (!multiplies) continue;
      multiply(min(to_load + kAhead, kTile.k), accum);
      stage_ = after(stage_);
      if (stage_ == 0) parity_ ^= 1;
    }
  }

 private:
  static constexpr Tile kTile = kConfigs[kConfig].tile;
  static constexpr int kStages = stages_of(kConfigs[kConfig]);
  static constexpr int kPanels = panels_of(kConfigs[kConfig]);
  static constexpr int kPanelsOfA = kTile.m / kPanelSide;
  static constexpr int kOffsetOfBarriers = buffer_bytes(kConfigs[kConfig]);
  static constexpr int kAhead = (kStages - 1) * kTile.k;
  static constexpr int kUnroll = UNROLL;
  static_assert(kTile.k == kPanelSide && kWarps >= 2);

  static TCMM_DEVICE uint32_t after(uint32_t stage) { return stage + 1 == kStages ? 0 : stage + 1; }

  TCMM_DEVICE uint32_t address_of(uint32_t stage) const {
    return shared_ + stage * kPanels * kPanelBytes;
  }

  TCMM_DEVICE hopper::Mbarrier barrier_of(uint32_t stage) const {
    return {shared_ + kOffsetOfBarriers + stage * hopper::Mbarrier::kBytes};
  }

  /// The first warp drives TMA for A, and the second for B.
  TCMM_DEVICE bool loads_by_tma() const {
    return warp_ < 2 && params_.sides[warp_].operand.access.aligned;
  }

  TCMM_DEVICE void load(const Work& work, const BatchIndex& batch, int k, int k_left,
                        uint32_t stage) const {
    const auto origin = [&](int side) { return Origin{batch, side == 0 ? work.row : work.col, k}; };
    if (loads_by_tma() && hopper::elect_one())
      load_boxes(params_.sides[warp_], origin(warp_), address_of(stage), barrier_of(stage));
    const int end = params_.gemm.b.access.aligned ? 1 : 2;
#pragma unroll 1
    for (int side = params_.gemm.a.access.aligned ? 1 : 0; side < end; ++side) {
      copy_elements<kWarps>(params_.sides[side], origin(side), k_left, warp_, address_of(stage),
                            barrier_of(stage));
    }
  }

  /// Makes the current stage ready to multiply. On return, no warp still reads the one before.
  TCMM_DEVICE void receive() const {
    const int first = params_.gemm.a.access.k_major ? 0 : kPanelsOfA;
    const int end = params_.gemm.b.access.k_major ? kPanels : kPanelsOfA;
    barrier_of(stage_).wait(parity_);
#pragma unroll 1
    for (int panel = first + warp_; panel < end; panel += kWarps)
      transpose_panel(address_of(stage_) + panel * kPanelBytes);
    __syncthreads();
  }

  /// Steps past `count` add zeros. The last step reads a line ahead that is never used.
  TCMM_DEVICE void multiply(int count, Accumulators& accum) const {
    PanelView a{address_of(stage_) + PanelView::offset_of(accum.warp_row() + accum.lane_row())};
    PanelView b{address_of(stage_) +
                PanelView::offset_of(kTile.m + accum.warp_col() + accum.lane_col())};
    const uint32_t end = a.address + count * kLineBytes;
    accum.read(a, b, 0);
#pragma unroll 1
    do {
#pragma unroll
      for (int k = 0; k < kUnroll; ++k) {
        accum.read(a, b, k + 1);
        accum.multiply(k);
      }
      a.address += kUnroll * kLineBytes;
      b.address += kUnroll * kLineBytes;
    } while (a.address < end);
  }

  const Params& params_;
  uint32_t shared_;
  int warp_;
  uint32_t stage_ = 0;  ///< The next to multiply
  uint32_t parity_ = 0;
};

}  // namespace tcmm::tiled::async
