#pragma once

#include "device/dependent_launch.cuh"
#include "device/hopper/tma.cuh"
#include "kernels/wgmma/load/span_scales.cuh"

// A single thread cannot issue a stage's TMA loads as fast as the tensor cores consume them. So
// each producer warp loads only one or two boxes, the same ones in every stage.
namespace tcmm::wgmma {

/// Where a box goes. In a dense product, only a warp's second box may be `None`.
enum class Route : uint8_t { OwnBlock, Multicast, None };

TCMM_DEVICE Route route_of(const BoxLoad& load) {
  return load.receivers == 0 ? Route::OwnBlock : Route::Multicast;
}

/// Walks one box along K.
template <class C>
class BoxCursor {
 public:
  TCMM_DEVICE BoxCursor(const Params& params, const BoxLoad& load, const Work& work,
                        const BatchIndex& batch, int a_plane, int b_plane)
      : load_(load) {
    if constexpr (C::kClusterSplitK)
      load_.receivers <<= first_multicast_rank(params.multicast_blocks);
    const bool of_a = load.operand == kOperandA;
    const int tile_row = of_a ? work.row : work.col;
    const bool at_edge = tile_row >= params.edges[of_a ? 0 : 1].first_row;
    map_ = &params.input_maps[at_edge ? load.edge_map : load.operand];
    int row = at_edge ? load.edge_row : tile_row + load.row;
    if constexpr (C::kJoins) {
      if (!of_a && row >= params.joined_starts[0]) {
        const bool is_third = row >= params.joined_starts[1];
        map_ = &params.input_maps[is_third ? kThirdWeight : kSecondWeight];
        row -= params.joined_starts[is_third ? 1 : 0];
      }
    }
    row += (of_a ? a_plane : b_plane) * load.plane_rows;
    start_at(row, work.k_begin * C::kTileK + load.k, batch);
  }

  TCMM_DEVICE BoxCursor(const Params& params, const BoxLoad& load, const GroupedWork& work)
      : map_(&params.input_maps[load.operand]), load_(load) {
    start_at((load.operand == kOperandA ? work.row : work.col) + load.row, work.k + load.k,
             work.batch());
  }

  template <Route kRoute>
  TCMM_DEVICE void load(const Ring& ring, int piece) const {
    const Box box{box_.inner, box_.outer + piece * load_.plane_rows, box_.batch};
    const uint32_t target = ring.address() + load_.offset;
    if constexpr (kRoute == Route::OwnBlock)
      load_box(*map_, box, target, ring.full(), load_.cache_policy);
    if constexpr (kRoute == Route::Multicast)
      multicast_box(*map_, box, target, ring.full(), load_.cache_policy, load_.receivers);
  }

  TCMM_DEVICE void advance() {
    box_.inner += inner_step_;
    box_.outer += outer_step_;
  }

 private:
  TCMM_DEVICE void start_at(int row, int k, const BatchIndex& batch) {
    const bool k_major = C::kKMajorOnly || load_.k_major;
    box_ = {k_major ? k : row, k_major ? row : k, masked(batch, load_.batch_mask)};
    inner_step_ = k_major ? C::kTileK : 0;
    outer_step_ = k_major ? 0 : C::kTileK;
  }

  const CUtensorMap* map_;
  BoxLoad load_;
  Box box_;
  int inner_step_;
  int outer_step_;
};

/// Fills the stages of `k_tiles` K tiles. The routes are compile-time constants, because branching
/// on them would take longer than issuing the loads.
template <class C, Route kFirst, Route kSecond>
TCMM_DEVICE void fill(Ring& ring, BoxCursor<C> first, BoxCursor<C> second, int k_tiles,
                      int expected_bytes) {
  const auto fill_stage = [&](int piece) {
    ring.wait_until_empty();
    if (!elect_one()) return;
    first.template load<kFirst>(ring, piece);
    second.template load<kSecond>(ring, piece);
    // Bytes may land before this, but the barrier's phase cannot end without this arrival.
    if (C::kGrouped || expected_bytes != 0) ring.full().arrive_expecting(expected_bytes);
  };
  if constexpr (C::kStagesPerKTile == 1) {
    ring.walk(k_tiles, [&] {
      fill_stage(0);
      first.advance();
      second.advance();
    });
  } else {
#pragma unroll 1
    for (; k_tiles > 0; --k_tiles, first.advance()) {
#pragma unroll
      for (int piece = 0; piece < C::kStagesPerKTile; ++piece, ring.advance()) fill_stage(piece);
    }
  }
}

/// The cluster's other blocks arrive on this block's barriers to release stages, so it must not
/// exit until they have. One warp that has filled every stage calls this.
TCMM_DEVICE void outlast_cluster(const Params& params, Ring& ring) {
  if (params.multicast_blocks > 1)
    ring.walk(params.stages.value(), [&] { ring.wait_until_empty(); });
}

template <class C>
class Loader<Load::Tma, C> {
 public:
  /// A grouped product's warp may have no box in a tile. It still arrives, so that the others
  /// cannot get a lap ahead of it.
  static constexpr int kFullArrivals = C::kGrouped ? kGroupedLoaderWarps : 1;

  /// Arrivals per consumer warpgroup: one from each of its four warps, in each block of the
  /// multicast cluster.
  static TCMM_DEVICE int empty_arrivals(int multicast_blocks) { return 4 * multicast_blocks; }

  /// A whole warp runs this, so that its state stays in the uniform registers that TMA reads.
  static TCMM_DEVICE void produce(const Params& params, Ring ring, int warp) {
    if constexpr (C::kMath == Math::Fp8) {
      if (warp == C::kLoaderWarps) return load_scales<C>(params, ring);
    }
    const int rank = blockIdx.x & (params.multicast_blocks - 1);
    const Gemm& gemm = params.gemm;
    const int boxes = params.box_count[rank];
    if (warp >= boxes) return Barriers::wait_until_ready(params.multicast_blocks);
    const BoxLoad& first_load = params.boxes[rank][warp];
    const BoxLoad& second_load = params.boxes[rank][warp + C::kLoaderWarps];
    const Route second_route =
        kHasSecondBox && warp + C::kLoaderWarps < boxes ? route_of(second_load) : Route::None;
    const int routes =
        kFirstRoutes * static_cast<int>(second_route) + static_cast<int>(route_of(first_load));
    // One warp tells the barrier how many bytes to expect: the last one, since it has the fewest
    // boxes.
    const bool leads = warp == min(boxes, C::kLoaderWarps) - 1;
    if (elect_one()) {
      prefetch_map(params.input_maps[first_load.operand]);
      if (first_load.edge_map != first_load.operand)
        prefetch_map(params.input_maps[first_load.edge_map]);
      if constexpr (C::kJoins) {
        prefetch_map(params.input_maps[kSecondWeight]);
        if (params.joined_starts[1] < gemm.output.n) prefetch_map(params.input_maps[kThirdWeight]);
      }
    }

    bool started = false;
    for (uint32_t item = blockIdx.x; item < gemm.stream.items(); item = item_after<C>(gemm, item)) {
      const Work work = work_at<C>(gemm, item);
      const BatchIndex batch = gemm.batch.index(work.matrix);
      MainloopOf<C>::for_each_sweep(params, [&](int a_plane, int b_plane) {
        const BoxCursor<C> first(params, first_load, work, batch, a_plane, b_plane);
        const BoxCursor<C> second(params, second_load, work, batch, a_plane, b_plane);
        // Waiting only now lets the first tile's index arithmetic overlap the previous kernel.
        if (!cuda::std::exchange(started, true)) {
          Barriers::wait_until_ready(params.multicast_blocks);
          wait_for_previous_kernel();
        }
        visit_index<kFirstRoutes * kSecondRoutes>(routes, [&](auto fixed) {
          constexpr Route kFirst{fixed % kFirstRoutes};
          constexpr Route kSecond{fixed / kFirstRoutes};
          if constexpr (kHasSecondBox || kSecond == Route::None)
            fill<C, kFirst, kSecond>(ring, first, second, work.k_tiles,
                                     leads ? loaded_bytes(params, work) : 0);
        });
      });
    }
    if (leads) outlast_cluster(params, ring);
  }

  TCMM_DEVICE void begin_tile(const Params& /*params*/, const BatchIndex& /*batch*/) {}
  TCMM_DEVICE void prepare_stage(const Params& /*params*/, const Ring& /*ring*/) const {}

  static TCMM_DEVICE void release(const Ring& ring, Ring::Ticket stage, bool wanted) {
    ring.release(stage, wanted);
  }

 private:
  static constexpr bool kHasSecondBox = C::kBoxesPerProducer == 2;
  static constexpr int kFirstRoutes = static_cast<int>(Route::None);
  static constexpr int kSecondRoutes = kFirstRoutes + 1;

  static TCMM_DEVICE int loaded_bytes(const Params& params, const Work& work) {
    const auto saved = [](const Edge& edge, int row) {
      return row >= edge.first_row ? edge.bytes_saved : 0;
    };
    return params.loaded_bytes - saved(params.edges[0], work.row) -
           saved(params.edges[1], work.col);
  }
};

}  // namespace tcmm::wgmma
