#pragma once

#include "device/epilogue.cuh"
#include "kernels/wgmma/barriers.cuh"
#include "kernels/wgmma/store/box_layout.cuh"

namespace tcmm::wgmma {

/// A warp's rows of the M x N matrix that the epilogue adds. They pass through the warp's staging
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
      for (int box = Layout::kBuffers; box < kBoxes<Layout>; ++box)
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
  template <class Layout>
  static constexpr int kBoxes = C::kRowBlocks * Layout::kAcross;

  template <Dtype kDtype>
  TCMM_DEVICE void add_as(typename C::Accumulators& accum, const Position& at) {
    using Layout = BoxLayout<size_of(kDtype), C::kOutputColumns>;
    const Layout layout{lane_index_here()};
    const float factor = params_.tile_input.factor;
#pragma unroll
    for (int box = 0; box < kBoxes<Layout>; ++box) {
      if (box % Layout::kBuffers == 0) settle();
      float* sums = &accum[box / Layout::kAcross][box % Layout::kAcross * Layout::kValues];
      layout.read(buffer<Layout>(box), kDtype,
                  [&](int i, float value) { sums[i] = multiply_add(factor, value, sums[i]); });
      if ((box + 1) % Layout::kBuffers == 0 && box + 1 < kBoxes<Layout>)
        load_round<Layout>(at, box + 1);
    }
  }

  template <class Visitor>
  TCMM_DEVICE void visit_layout(Visitor visit) const {
    if (C::kWritesHalves && params_.tile_input.dtype != Dtype::F32)
      return visit(BoxLayout<2, C::kOutputColumns>{});
    visit(BoxLayout<4, C::kOutputColumns>{});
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
    return {at.col + box % Layout::kAcross * Layout::kColumns,
            at.row + box / Layout::kAcross * kWgmmaRows,
            masked(at.batch, params_.tile_input.batch_mask)};
  }

  template <class Layout>
  TCMM_DEVICE void load_round(const Position& at, int first) {
    const int count = min(Layout::kBuffers, kBoxes<Layout> - first);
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
