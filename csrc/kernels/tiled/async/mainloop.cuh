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
    const Accumulators accum;
    offset_in_a_ = kept(PanelView::offset_of(accum.warp_row() + accum.lane_row()));
    offset_in_b_ = kept(PanelView::offset_of(kTile.m + accum.warp_col() + accum.lane_col()));
    const int copied = !params.gemm.a.access.aligned + !params.gemm.b.access.aligned;
    if (threadIdx.x < kStages) {
      barrier_of(threadIdx.x).init(kWarps + copied * kWarps * kWarpSize);
      hopper::publish_barriers();
    }
    for_own_panels([&](const Side& side, int, int) {
      if (!side.operand.access.aligned) return;
      hopper::prefetch_map(side.map);
      bytes_by_tma_ += kPanelBytes;
    });
    bytes_by_tma_ = kept(bytes_by_tma_);
    __syncthreads();
  }

  /// No warp may still be using the stages. On return, other warps may be reading the last one.
  TCMM_DEVICE void run(const Work& work, const BatchIndex& batch, Accumulators& accum) {
    const int k_begin = work.k_begin * kTile.k;
    int k_left = static_cast<int>(min(static_cast<uint32_t>(params_.gemm.k - k_begin),
                                      static_cast<uint32_t>(work.k_tiles) * kTile.k));
    const int k_end = k_begin + k_left;
    const auto load_ahead = [&](int tiles) {
      const int to_load = k_left - tiles * kTile.k;
      if (to_load > 0) load(work, batch, k_end - to_load, to_load, (turn_ + tiles) % kStages);
    };
#pragma unroll 1
    for (int tiles = 0; tiles < kStages - 1; ++tiles) load_ahead(tiles);
#pragma unroll 1
    do {
      const uint32_t stage = turn_ % kStages;
      receive(stage, turn_ / kStages);
      load_ahead(kStages - 1);
      multiply(stage, min(k_left, kTile.k), accum);
      turn_ = (turn_ + 1) % (2 * kStages);
      k_left -= kTile.k;
    } while (k_left > 0);
  }

 private:
  static constexpr Tile kTile = kConfigs[kConfig].tile;
  static constexpr int kStages = stages_of(kConfigs[kConfig]);
  static constexpr int kPanels = panels_of(kConfigs[kConfig]);
  static constexpr int kPanelsOfA = kTile.m / kPanelSide;
  static constexpr int kOffsetOfBarriers = buffer_bytes(kConfigs[kConfig]);
  /// A longer loop misses in the instruction cache, and a shorter one branches too often.
  static constexpr int kUnroll = kConfigs[kConfig].subtile.n > 8 ? 8 : 16;
  static_assert(kTile.k == kPanelSide && kStages >= 2);

  /// Keeps the compiler from computing `value` again for every K tile.
  static TCMM_DEVICE uint32_t kept(uint32_t value) {
    return __shfl_sync(kAllLanes, value, lane_index());
  }

  TCMM_DEVICE uint32_t address_of(uint32_t stage, int panel = 0) const {
    return shared_ + (stage * kPanels + panel) * kPanelBytes;
  }

  TCMM_DEVICE hopper::Mbarrier barrier_of(uint32_t stage) const {
    return {shared_ + kOffsetOfBarriers + stage * hopper::Mbarrier::kBytes};
  }

  /// The warps share out a stage's panels. Calls `visit(side, is_b, panel)` on this warp's.
  template <class Visitor>
  TCMM_DEVICE void for_own_panels(Visitor visit) const {
#pragma unroll
    for (int first = 0; first < kPanels; first += kWarps) {
      const int panel = first + warp_;
      const int is_b = first >= kPanelsOfA || (first + kWarps > kPanelsOfA && panel >= kPanelsOfA);
      if (first + kWarps <= kPanels || panel < kPanels) visit(params_.sides[is_b], is_b, panel);
    }
  }

  TCMM_DEVICE void load(const Work& work, const BatchIndex& batch, int k, int k_left,
                        uint32_t stage) const {
    if (hopper::elect_one()) {
      barrier_of(stage).arrive_expecting(bytes_by_tma_);
      for_own_panels([&](const Side& side, int is_b, int panel) {
        const int row =
            is_b ? work.col + (panel - kPanelsOfA) * kPanelSide : work.row + panel * kPanelSide;
        if (side.operand.access.aligned)
          load_panel(side, {batch, row, k}, address_of(stage, panel), barrier_of(stage));
      });
    }
    if (params_.only_tma) [[likely]]
      return;
#pragma unroll 1
    for (int is_b = 0; is_b < 2; ++is_b) {
      const Side& side = params_.sides[is_b];
      if (side.operand.access.aligned) continue;
      copy_elements<kWarps>(side, {batch, is_b ? work.col : work.row, k}, k_left, warp_,
                            address_of(stage), barrier_of(stage));
    }
  }

  /// Makes a stage ready to multiply. On return, no warp still reads the one before.
  TCMM_DEVICE void receive(uint32_t stage, uint32_t parity) const {
    barrier_of(stage).wait(parity);
    for_own_panels([&](const Side& side, int, int panel) {
      if (side.operand.access.k_major) transpose_panel(address_of(stage, panel));
    });
    __syncthreads();
  }

  /// Steps past `count` add zeros. The last step reads a line ahead that is never used.
  TCMM_DEVICE void multiply(uint32_t stage, int count, Accumulators& accum) const {
    PanelView a{address_of(stage) + offset_in_a_};
    PanelView b{address_of(stage) + offset_in_b_};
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
  uint32_t offset_in_a_;  ///< Of this thread's first row in a stage
  uint32_t offset_in_b_;
  uint32_t bytes_by_tma_ = 0;  ///< This warp's share of a stage
  uint32_t turn_ = 0;          ///< The next stage to multiply, plus `kStages` on every other lap
};

}  // namespace tcmm::tiled::async
