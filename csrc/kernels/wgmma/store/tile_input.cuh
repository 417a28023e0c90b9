#pragma once

#include "device/epilogue.cuh"
#include "kernels/wgmma/barriers.cuh"
#include "kernels/wgmma/store/box_layout.cuh"

namespace tcmm::wgmma {

/// A warp's part of the M x N matrix that the epilogue adds. It passes through the warp's staging
/// buffer in rounds. The first is loaded during the mainloop, while the others are brought into L2.
template <class C>
class TileInput {
 public:
  TCMM_DEVICE TileInput(const Params& params, Staging staging)
      : params_(params), staging_(staging) {}

  /// Call at most once for each tile, after all of the previous tile's stores have been issued.
  TCMM_DEVICE void prefetch(const Position& at) {
    settle();
    wait_for_store_sources<0>();
    visit_layout([&]<class Layout>(Layout) {
      load_round<Layout>(at, 0);
      if (!elect_one()) return;
#pragma unroll 1
      for (int box = Layout::kBuffers; box < boxes<Layout>(); ++box)
        prefetch_box(params_.input_maps[kTileInput], box_at<Layout>(at, box));
    });
  }

  /// Must follow `prefetch` of the same tile. Leaves the staging buffer free.
  TCMM_DEVICE void add_to(typename C::Accumulators& accum, const Position& at) {
    const Dtype dtype = params_.tile_input.dtype;
    if (!C::kWritesHalves || dtype == Dtype::F32) return add_as<Dtype::F32>(accum, at);
    dtype == Dtype::BF16 ? add_as<Dtype::BF16>(accum, at) : add_as<Dtype::F16>(accum, at);
  }

  /// Waits for the round in flight, if any. A warp that holds only partial sums never reads the
  /// first round, but must not exit before it has landed.
  TCMM_DEVICE void settle() {
    // Bit 0 says that a round is in flight, and bit 1 is the barrier's phase.
    if (rounds_ % 2 == 0) return;
    landed().wait(rounds_ / 2 % 2);
    ++rounds_;
  }

 private:
  template <int kElementBytes>
  using LayoutOf = std::conditional_t<C::kSwaps, SwappedBoxLayout<kElementBytes, C::kTileM>,
                                      BoxLayout<kElementBytes, C::kOutputColumns>>;

  template <class Layout>
  static constexpr int kMostBoxes = C::kRowBlocks * Layout::kAcross;

  /// A swapped tile's last box may reach into the next tile, for rows that are never stored.
  template <class Layout>
  TCMM_DEVICE int boxes() const {
    return C::kSwaps ? ceil_div(params_.tile_rows, kSwappedInputRows) : kMostBoxes<Layout>;
  }

  template <Dtype kDtype>
  TCMM_DEVICE void add_as(typename C::Accumulators& accum, const Position& at) {
    using Layout = LayoutOf<size_of(kDtype)>;
    const Layout layout{lane_index_here()};
    const float factor = params_.tile_input.factor;
#pragma unroll
    for (int box = 0; box < kMostBoxes<Layout>; ++box) {
      if (box >= boxes<Layout>()) break;
      if (box % Layout::kBuffers == 0) settle();
      float* sums = &accum[box / Layout::kAcross][box % Layout::kAcross * Layout::kValues];
      read_box(layout, buffer<Layout>(box), kDtype,
               [&](int i, float value) { sums[i] = multiply_add(factor, value, sums[i]); });
      if ((box + 1) % Layout::kBuffers == 0 && box + 1 < boxes<Layout>())
        load_round<Layout>(at, box + 1);
    }
  }

  template <class Visitor>
  TCMM_DEVICE void visit_layout(Visitor visit) const {
    if (C::kWritesHalves && params_.tile_input.dtype != Dtype::F32) return visit(LayoutOf<2>{});
    visit(LayoutOf<4>{});
  }

  TCMM_DEVICE Mbarrier landed() const {
    return Barriers{shared_address(staging_.shared)}.tile_input(staging_.warp);
  }

  template <class Layout>
  TCMM_DEVICE uint32_t buffer(int box) const {
    return shared_address(staging_.address(params_)) + box % Layout::kBuffers * Layout::kBytes;
  }

  template <class Layout>
  TCMM_DEVICE Box box_at(const Position& at, int box) const {
    const BatchIndex batch = masked(at.batch, params_.tile_input.batch_mask);
    if constexpr (C::kSwaps) {
      return {at.col, at.row + box * kSwappedInputRows, batch};
    } else {
      return {at.col + box % Layout::kAcross * Layout::kColumns,
              at.row + box / Layout::kAcross * kWgmmaRows, batch};
    }
  }

  template <class Layout>
  TCMM_DEVICE void load_round(const Position& at, int first) {
    const int count = min(Layout::kBuffers, boxes<Layout>() - first);
    // Orders the warp's reads of the buffers before TMA overwrites them.
    fence_for_async_reads();
    __syncwarp();
    if (elect_one()) {
      landed().arrive_expecting(count * Layout::kBytes);
#pragma unroll
      for (int box = first; box < first + count; ++box) {
        load_box(params_.input_maps[kTileInput], box_at<Layout>(at, box), buffer<Layout>(box),
                 landed(), params_.store_policy);
      }
    }
    ++rounds_;
  }

  const Params& params_;
  Staging staging_;
  uint32_t rounds_ = 0;  ///< Twice the rounds that have landed, plus those in flight
};

}  // namespace tcmm::wgmma
