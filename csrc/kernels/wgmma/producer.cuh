#pragma once

#include "device/dependent_launch.cuh"
#include "device/hopper/tma.cuh"
#include "kernels/wgmma/ring.cuh"

namespace tcmm::wgmma {

/// Calls `visit(map, load, box, offset)` for each box of one stage that this block is to load.
template <class S, class Visitor>
TCMM_DEVICE void for_each_box(const Params& params, const Work& work, const BatchIndex& batch,
                              int k_tile, int a_plane, int b_plane, Visitor visit) {
  const int k = k_tile * S::kTileK;
  const auto cut = [&](const CUtensorMap& map, const TileLoad& load, int first_row) {
    const BatchIndex at{
        {batch[0] * load.moves[0], batch[1] * load.moves[1], batch[2] * load.moves[2]}};
#pragma unroll 1
    for (int i = load.shared ? blockIdx.x % 2 : 0; i < load.boxes; i += load.shared ? 2 : 1) {
      const int row = first_row + i * load.box_rows;
      visit(map, load, load.k_major ? Box{k, row, at} : Box{row, k, at},
            load.offset + i * load.box_rows * kLineBytes);
    }
  };
  cut(params.b_map, params.b, work.col + b_plane * params.b.plane_rows);
  cut(params.a_map, params.a, work.row + a_plane * params.a.plane_rows);
  if constexpr (S::kGated) cut(params.up_map, params.up, work.col);
}

/// Keeps memory busy while the previous kernel drains. That kernel may still be writing these
/// operands, but a prefetch delivers no value, and L2 is where its writes land.
template <class S>
TCMM_DEVICE void prefetch_first_tiles(const Params& params) {
  const Work work = params.product.schedule.at(blockIdx.x);
  const BatchIndex batch = params.product.batch.index(work.matrix);
#pragma unroll 1
  for (int i = 0; i < min(work.k_tiles, params.prefetched_tiles); ++i) {
    for_each_box<S>(params, work, batch, work.k_begin + i, 0, 0,
                    [&](const CUtensorMap& map, const TileLoad& load, const Box& box, int) {
                      // Of the blocks that read the same tile, only one asks.
                      const bool first = &load == &params.a ? work.col == 0 : work.row == 0;
                      if (first) prefetch_box_to_l2(map, box);
                    });
  }
}

/// Runs in one thread, and fills stages in the order in which mainloop.cuh drains them.
template <class S>
TCMM_DEVICE void produce(const Params& params, Ring ring) {
  const Schedule& schedule = params.product.schedule;
  prefetch_first_tiles<S>(params);
  wait_for_previous_kernel();
  for (uint32_t item = blockIdx.x; item < schedule.items(); item += gridDim.x) {
    const Work work = schedule.at(item);
    const BatchIndex batch = params.product.batch.index(work.matrix);
    const auto sweep_k = [&](int a_limb, int b_limb) {
#pragma unroll 1
      for (int step = 0; step < work.k_tiles * S::kPlanes; ++step, ring.advance()) {
        const int piece = step % S::kPlanes;
        const Mbarrier full = ring.acquire();
        for_each_box<S>(params, work, batch, work.k_begin + step / S::kPlanes, a_limb + piece,
                        b_limb + piece,
                        [&](const CUtensorMap& map, const TileLoad& load, const Box& box, int offset) {
                          if (load.shared) {
                            load_box_for_pair(map, box, ring.tiles() + offset, full);
                          } else {
                            load_box(map, box, ring.tiles() + offset, full);
                          }
                        });
      }
    };
    if constexpr (std::is_integral_v<typename S::Sum>) {
      for (int weight = params.limbs - 1; weight >= 0; --weight) {
#pragma unroll 1
        for (int limb = 0; limb <= weight; ++limb) sweep_k(limb, weight - limb);
      }
    } else {
      sweep_k(0, 0);
    }
  }
  let_next_kernel_start();
  ring.wait_until_drained();
}

}  // namespace tcmm::wgmma
