#pragma once

#include "device/dependent_launch.cuh"
#include "device/hopper/tma.cuh"
#include "kernels/wgmma/ring.cuh"

// One thread takes longer to issue all the boxes of a stage than tensor cores take to use them, so
// each producer warp has one or two boxes of its own, the same in every stage.
namespace tcmm::wgmma {

enum class Route : uint8_t { Own, Shared, None };

/// Walks one box along K.
template <class S>
class BoxCursor {
 public:
  TCMM_DEVICE BoxCursor(const Params& params, const BoxLoad& load, const Work& work,
                        const BatchIndex& batch, int a_plane, int b_plane)
      : map_(params.input_maps[load.operand]), load_(load) {
    const bool of_a = load.operand == kOperandA;
    int row = (of_a ? work.row : work.col) + load.row;
    // TMA makes zeros more slowly than it loads rows, and these reach only sums that are not
    // stored.
    if (row >= load.plane_rows) row = 0;
    row += (of_a ? a_plane : b_plane) * load.plane_rows;
    const int k = work.k_begin * S::kTileK + load.k;
    const bool k_major = !S::kHalf || load.k_major;
    box_ = {k_major ? k : row,
            k_major ? row : k,
            {{batch[0] * load.moves[0], batch[1] * load.moves[1], batch[2] * load.moves[2]}}};
    inner_step_ = k_major ? S::kTileK : 0;
    outer_step_ = k_major ? 0 : S::kTileK;
  }

  template <Route kRoute>
  TCMM_DEVICE void load(const Ring& ring, int piece) const {
    const Box box{box_.inner, box_.outer + piece * load_.plane_rows, box_.batch};
    const uint32_t target = ring.address() + load_.offset;
    if constexpr (kRoute == Route::Own)
      load_box(map_, box, target, ring.full(), load_.cache_policy);
    if constexpr (kRoute == Route::Shared)
      multicast_box(map_, box, target, ring.full(), load_.cache_policy, load_.receivers);
  }

  TCMM_DEVICE void advance() {
    box_.inner += inner_step_;
    box_.outer += outer_step_;
  }

 private:
  const CUtensorMap& map_;
  const BoxLoad load_;
  Box box_;
  int inner_step_;
  int outer_step_;
};

/// Fills the stages of `k_tiles` K tiles. The routes are constants because branches would cost more
/// than the loads.
template <class S, Route kFirst, Route kSecond>
TCMM_DEVICE void fill(Ring& ring, BoxCursor<S> first, BoxCursor<S> second, int k_tiles,
                      int expected_bytes) {
  const auto fill_stage = [&](int piece) {
    ring.wait_until_empty();
    if (!elect_one()) return;
    first.template load<kFirst>(ring, piece);
    second.template load<kSecond>(ring, piece);
    // The phase cannot end before this arrival, however early the bytes come.
    if (expected_bytes != 0) ring.full().arrive_expecting(expected_bytes);
  };
  if constexpr (S::kPlanes == 1) {
    ring.walk(k_tiles, [&] {
      fill_stage(0);
      first.advance();
      second.advance();
    });
  } else {
#pragma unroll 1
    for (; k_tiles > 0; --k_tiles, first.advance()) {
#pragma unroll
      for (int piece = 0; piece < S::kPlanes; ++piece, ring.advance()) fill_stage(piece);
    }
  }
}

/// A whole warp runs this, so that its state stays in the uniform registers from which TMA is
/// issued. Stages come in the order that mainloop.cuh expects.
template <class S>
TCMM_DEVICE void produce(const Params& params, Ring ring, int warp) {
  const int rank = blockIdx.x & (params.sharers - 1);
  const Schedule& schedule = params.product.schedule;
  const int boxes = params.box_count[rank];
  if (warp >= boxes) return Barriers::wait_until_ready(params.sharers);
  const BoxLoad& first_load = params.boxes[rank][warp];
  const BoxLoad& second_load = params.boxes[rank][warp + S::kProducerWarps];
  const auto route_of = [](const BoxLoad& load) {
    return load.receivers == 0 ? Route::Own : Route::Shared;
  };
  const Route second_route =
      S::kHalf && warp + S::kProducerWarps < boxes ? route_of(second_load) : Route::None;
  const int routes = 2 * static_cast<int>(second_route) + static_cast<int>(route_of(first_load));
  // The last warp has the least else to do.
  const bool leads = warp == min(boxes, S::kProducerWarps) - 1;
  if (elect_one()) prefetch_map(params.input_maps[first_load.operand]);

  bool started = false;
  for (uint32_t item = blockIdx.x; item < schedule.items(); item += gridDim.x) {
    const Work work = schedule.at(item);
    const BatchIndex batch = params.product.batch.index(work.matrix);
    const auto sweep_k = [&](int a_limb, int b_limb) {
      const BoxCursor<S> first(params, first_load, work, batch, a_limb, b_limb);
      const BoxCursor<S> second(params, second_load, work, batch, a_limb, b_limb);
      if (!cuda::std::exchange(started, true)) {
        Barriers::wait_until_ready(params.sharers);
        wait_for_previous_kernel();
      }
      visit_index<6>(routes, [&](auto fixed) {
        if constexpr (S::kHalf || fixed >= 4)
          fill<S, Route{fixed % 2}, Route{fixed / 2}>(ring, first, second, work.k_tiles,
                                                      leads ? params.loaded_bytes : 0);
      });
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
  // The other blocks' last releases must find this one still running.
  if (leads && params.sharers > 1)
    ring.walk(params.stages.value(), [&] { ring.wait_until_empty(); });
}

}  // namespace tcmm::wgmma
