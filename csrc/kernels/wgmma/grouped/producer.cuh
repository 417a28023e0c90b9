#pragma once

#include "kernels/wgmma/grouped/work_queue.cuh"
#include "kernels/wgmma/load/tma.cuh"

namespace tcmm::wgmma {

/// The producer warpgroup of a grouped product: loaders with up to two boxes each, and then the
/// scheduler. A fitted tile leaves out the boxes of A that lie below it.
template <class C>
class GroupedProducer {
 public:
  static TCMM_DEVICE void run(const Params& params, uint32_t shared, int warp) {
    WorkQueue queue(params, shared);
    if (warp == kGroupedLoaderWarps) return queue.fill();
    Ring ring(shared, params);
    const int rank = blockIdx.x & (params.multicast_blocks - 1);
    const int boxes = params.box_count[rank];
    const BoxLoad& first = params.boxes[rank][warp];
    const BoxLoad& second = params.boxes[rank][warp + kGroupedLoaderWarps];
    if (elect_one()) {
      prefetch_map(params.input_maps[first.operand]);
      prefetch_map(params.input_maps[second.operand]);
    }
    Barriers::wait_until_ready(params.multicast_blocks);
    wait_for_previous_kernel();

    for (GroupedWork work = queue.pop(); work.present(); work = queue.pop()) {
      const auto route = [&](const BoxLoad& load, int index) {
        const bool is_below = C::kSwaps && load.operand == kOperandA && load.row >= work.height;
        return static_cast<int>(index >= boxes || is_below ? Route::None : route_of(load));
      };
      const int routes = route(first, warp) + kRoutes * route(second, warp + kGroupedLoaderWarps);
      const BoxCursor<C> first_box(params, first, work);
      const BoxCursor<C> second_box(params, second, work);
      const int bytes = warp == 0 ? loaded_bytes(params, work) : 0;
      visit_index<kRoutes * kRoutes>(routes, [&](auto fixed) {
        fill<C, Route{fixed % kRoutes}, Route{fixed / kRoutes}>(ring, first_box, second_box,
                                                                work.k_tiles, bytes);
      });
    }
    if (warp == 0) outlast_cluster(params, ring);
  }

 private:
  static constexpr int kRoutes = static_cast<int>(Route::None) + 1;

  static TCMM_DEVICE int loaded_bytes(const Params& params, const GroupedWork& work) {
    if (!C::kSwaps) return params.loaded_bytes;
    const int rows = (work.height + params.fitted_box_rows - 1) & -params.fitted_box_rows;
    return (rows + C::kTileN) * kLineBytes;
  }
};

}  // namespace tcmm::wgmma
