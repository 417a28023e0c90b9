#pragma once

#include "device/dependent_launch.cuh"
#include "device/epilogue.cuh"
#include "device/hopper/tma.cuh"
#include "kernels/wgmma/barriers.cuh"

namespace tcmm::wgmma {

/// A warp that multiplies and stores its rows of each of the block's tiles.
template <class C>
class Consumer {
 public:
  TCMM_DEVICE Consumer(const Params& params, const Barriers& barriers, char* shared, int warp)
      : params_(params),
        barriers_(barriers),
        shared_(shared),
        warp_(warp),
        mainloop_(params, barriers.shared, Warps::warpgroup_row(warp)),
        store_(params, {shared, warp}) {}

  TCMM_DEVICE void run() {
    const Gemm& gemm = params_.gemm;
    if (C::kStore != Store::Paired && params_.store_path == StorePath::Tma && threadIdx.x == 0) {
      prefetch_map(params_.output_maps[kOut]);
      if (params_.tile_input.present) prefetch_map(params_.input_maps[kTileInput]);
    }
    wait_for_previous_kernel();
    if (params_.lets_next_start) let_next_kernel_start();

    uint32_t wave = Warps::first_wave(warp_);
    for (uint32_t item = blockIdx.x + wave * gridDim.x; item < gemm.stream.items();
         item = item_after<C>(gemm, item + (Warps::kWavesApart - 1) * gridDim.x),
                  wave += Warps::kWavesApart) {
      const Work work = work_at<C>(gemm, item);
      const int share = Warps::warp_row(warp_);
      const Position at{gemm.batch.index(work.matrix), work.row + (C::kSwaps ? 0 : share),
                        work.col + (C::kSwaps ? share : 0),
                        params_.splits_in_cluster ? 0 : work.split};
      Warps::multiply(params_, barriers_, mainloop_, store_, accum_, work, at, wave);
      if (!Warps::reduce(params_, accum_, shared_, warp_, item, work.split, at)) continue;
      if constexpr (kHasShortcut) {
        if (params_.has_shortcut && item_after<C>(gemm, item) >= gemm.stream.items())
          return store_.store_by_shortcut(accum_, at);
      }
      store_.store(accum_, at);
    }
    store_.drain();
  }

 private:
  using Warps = WarpScheduleOf<C>;

  /// The widest tile has no register to spare for it.
  static constexpr bool kHasShortcut =
      C::kStore == Store::Linear && C::kSchedule == KernelSchedule::Cooperative && C::kTileN < 256;

  const Params& params_;
  const Barriers barriers_;
  char* shared_;
  int warp_;
  MainloopOf<C> mainloop_;
  TileStoreOf<C> store_;
  typename C::Accumulators accum_ = {};
};

}  // namespace tcmm::wgmma
