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
    if (C::kHasOutputMaps && C::store_path(params_) == StorePath::Tma && threadIdx.x == 0) {
      prefetch_map(params_.output_maps[kOut]);
      if (C::has_tile_input(params_)) prefetch_map(params_.input_maps[kTileInput]);
    }
    wait_for_previous_kernel();
    if (params_.lets_next_start) let_next_kernel_start();
    if constexpr (C::kDefersStores) {
      store_each_during_the_next();
    } else {
      store_each_at_once();
    }
    store_.drain();
  }

 private:
  using Warps = WarpScheduleOf<C>;

  TCMM_DEVICE Position position_of(const Work& work) const {
    const int share = Warps::warp_row(warp_);
    return {params_.gemm.batch.index(work.matrix), work.row + (C::kSwaps ? 0 : share),
            work.col + (C::kSwaps ? share : 0), C::splits_in_cluster(params_) ? 0 : work.split};
  }

  TCMM_DEVICE void store_each_at_once() {
    const Gemm& gemm = params_.gemm;
    uint32_t wave = Warps::first_wave(warp_);
    for (uint32_t item = blockIdx.x + wave * gridDim.x; item < gemm.stream.items();
         item = item_after<C>(gemm, item + (Warps::kWavesApart - 1) * gridDim.x),
                  wave += Warps::kWavesApart) {
      const Work work = work_at<C>(gemm, item);
      const Position at = position_of(work);
      Warps::multiply(params_, barriers_, mainloop_, store_, accum_, work, at, wave);
      if (!Warps::reduce(params_, accum_, shared_, warp_, item, work.split, at)) continue;
      store_.store(accum_, at);
    }
  }

  /// The last store is unconditional, since every block has at least one tile.
  TCMM_DEVICE void store_each_during_the_next() {
    Position at{};
    const auto store = [&] {
      mainloop_.scale(accum_);
      store_.store(accum_, at);
    };
    for (uint32_t item = blockIdx.x; item < params_.gemm.stream.items(); item += gridDim.x) {
      mainloop_.multiply_around(accum_, [&] {
        if (item != blockIdx.x) store();
        at = position_of(work_at<C>(params_.gemm, item));
        store_.prepare(at);
        if constexpr (C::kTakesTileInput) {
          if (C::has_tile_input(params_)) store_.prefetch(at);
        }
        return at;
      });
    }
    store();
  }

  const Params& params_;
  const Barriers barriers_;
  char* shared_;
  int warp_;
  MainloopOf<C> mainloop_;
  TileStoreOf<C> store_;
  typename C::Accumulators accum_ = {};
};

}  // namespace tcmm::wgmma
