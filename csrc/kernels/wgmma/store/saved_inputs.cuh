#pragma once

#include "device/epilogue.cuh"
#include "kernels/wgmma/barriers.cuh"
#include "kernels/wgmma/store/box_layout.cuh"

namespace tcmm::wgmma {

/// A warp's rows of a Slope's z and `up`, which TMA brings in rounds of two boxes: one of each, or
/// without a gate two of z. A round moves to registers at once, so that the next can be on its way.
/// Bringing later rounds into L2 costs more than it saves.
template <class C>
class SavedInputs {
 public:
  using Layout = BoxLayout<2, C::kTileN>;
  using Pairs = uint32_t[Layout::kValues / 2];

  /// Boxes are numbered down the tile first, so that a column's sum is finished before the next.
  static constexpr int kBoxes = C::kRowBlocks * Layout::kAcross;
  static_assert(C::kRowBlocks == 2 && Layout::kBuffers == 2);

  static TCMM_DEVICE Box box_at(const Position& at, uint32_t box) {
    return {at.col + static_cast<int>(box / C::kRowBlocks) * Layout::kColumns,
            at.row + static_cast<int>(box % C::kRowBlocks) * kWgmmaRows};
  }

  TCMM_DEVICE SavedInputs(const Params& params, Staging staging)
      : params_(params), staging_(staging) {}

  /// Call once for each tile, and then `take` for each of its boxes in order.
  TCMM_DEVICE void begin(const Position& at) const {
    load_round(at, 0, params_.slope.up != nullptr);
  }

  /// Without a gate, `up` holds the next box's z between two calls.
  template <bool kGated>
  TCMM_DEVICE void take(const Position& at, uint32_t box, Layout layout, Pairs& z, Pairs& up) {
    if (!kGated && box % 2 != 0) {
#pragma unroll
      for (int i = 0; i < Layout::kValues / 2; ++i) z[i] = up[i];
      return;
    }
    landed().wait(cuda::std::exchange(phase_, phase_ ^ 1));
#pragma unroll
    for (int group = 0; group < Layout::kValues / 8; ++group) {
      load_matrices(layout.line_of_group(buffer(0), group), &z[4 * group]);
      load_matrices(layout.line_of_group(buffer(1), group), &up[4 * group]);
    }
    // Orders the warp's reads of the buffers before TMA overwrites them.
    fence_for_async_reads();
    __syncwarp();
    load_round(at, box + (kGated ? 1 : 2), kGated);
  }

 private:
  TCMM_DEVICE Mbarrier landed() const {
    return Barriers{shared_address(staging_.shared)}.tile_input(staging_.warp);
  }

  /// These buffers follow all the warps' staging buffers, which the outputs need.
  TCMM_DEVICE uint32_t buffer(int index) const {
    return shared_address(staging_.address(params_)) + C::kConsumerWarps * kStagingBytesPerWarp +
           index * Layout::kBytes;
  }

  TCMM_DEVICE void load_round(const Position& at, uint32_t first, bool gated) const {
    if (!elect_one() || first >= kBoxes) return;
    const CUtensorMap& of_z = params_.input_maps[kTileInput];
    landed().arrive_expecting(2 * Layout::kBytes);
    load_box(of_z, box_at(at, first), buffer(0), landed(), params_.store_policy);
    load_box(gated ? params_.output_maps[kSavedUp] : of_z, box_at(at, gated ? first : first + 1),
             buffer(1), landed(), params_.store_policy);
  }

  const Params& params_;
  Staging staging_;
  uint32_t phase_ = 0;
};

}  // namespace tcmm::wgmma
