#pragma once

#include "device/epilogue.cuh"
#include "device/hopper/tma.cuh"
#include "kernels/wgmma/grouped/work_queue.cuh"

namespace tcmm::wgmma {

/// A warp that multiplies and stores its rows of the tiles that the queue gives its block.
template <class C>
TCMM_DEVICE void consume_groups(const Params& params, const Barriers& barriers, char* shared,
                                int warp) {
  using Warps = WarpScheduleOf<C>;
  MainloopOf<C> mainloop(params, barriers.shared, Warps::warpgroup_row(warp));
  TileStoreOf<C> store(params, {shared, warp});
  WorkQueue queue(params, barriers.shared);
  typename C::Accumulators accum = {};
  if (threadIdx.x == 0) prefetch_map(params.output_maps[kOut]);
  wait_for_previous_kernel();
  if (params.lets_next_start) let_next_kernel_start();

  // With the pop at the top of the loop, ptxas takes the warp for divergent.
  GroupedWork work = queue.pop();
  for (uint32_t wave = 0; work.present(); ++wave, work = queue.pop()) {
    if (wave % Warps::kWavesApart != Warps::first_wave(warp)) {
      mainloop.skip(work.k_tiles);
      continue;
    }
    if constexpr (C::kSwaps) {
      mainloop.fit(work.height);
      store.fit(work.height);
    }
    const int share = Warps::warp_row(warp);
    Position at{{{0, 0, work.group}},
                work.row + (C::kSwaps ? 0 : share),
                work.col + (C::kSwaps ? share : 0)};
    Warps::multiply(params, barriers, mainloop, store, accum, work, at, wave);
    // The bias was indexed by group. An output with a ragged M is indexed by the shifted
    // coordinates of schedule/grouped.h instead.
    if (params.groups.schedule.ragged() == Ragged::M) at.batch = {{kRaggedExtent, work.end, 0}};
    store.store(accum, at);
  }
  store.drain();
}

}  // namespace tcmm::wgmma
