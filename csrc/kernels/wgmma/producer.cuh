#pragma once

#include "device/dependent_launch.cuh"
#include "device/hopper/tma.cuh"
#include "kernels/wgmma/ring.cuh"

// One thread takes longer to issue all the boxes of a stage than tensor cores take to use them, so
// each producer warp has one or two boxes of its own, the same in every stage.
namespace tcmm::wgmma {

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
    const int k = work.k_begin * S::kTileK;
    const bool k_major = !S::kHalf || load.k_major;
    box_ = {k_major ? k : row,
            k_major ? row : k,
            {{batch[0] * load.moves[0], batch[1] * load.moves[1], batch[2] * load.moves[2]}}};
    inner_step_ = k_major ? S::kTileK : 0;
    outer_step_ = k_major ? 0 : S::kTileK;
  }

  TCMM_DEVICE void load(const Ring& ring, int piece) const {
    const Box box{box_.inner, box_.outer + piece * load_.plane_rows, box_.batch};
    load_box(map_, box, ring.tiles() + load_.offset, ring.full(), load_.shared, load_.cache_policy);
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

/// A whole warp runs this, so that its state stays in the uniform registers from which TMA is
/// issued. Stages come in the order that mainloop.cuh expects.
template <class S>
TCMM_DEVICE void produce(const Params& params, Ring ring, int warp) {
  const Schedule& schedule = params.product.schedule;
  const int rank = params.paired ? blockIdx.x % 2 : 0;
  if (warp >= params.box_count[rank]) return Barriers::wait_until_ready(params.paired);
  const BoxLoad& first_load = params.boxes[rank][warp];
  const BoxLoad& second_load = params.boxes[rank][warp + S::kProducerWarps];
  const bool has_second = S::kHalf && warp + S::kProducerWarps < params.box_count[rank];
  if (elect_one()) prefetch_map(params.input_maps[first_load.operand]);

  bool started = false;
  for (uint32_t item = blockIdx.x; item < schedule.items(); item += gridDim.x) {
    const Work work = schedule.at(item);
    const BatchIndex batch = params.product.batch.index(work.matrix);
    const auto sweep_k = [&](int a_limb, int b_limb) {
      BoxCursor<S> first(params, first_load, work, batch, a_limb, b_limb);
      BoxCursor<S> second(params, second_load, work, batch, a_limb, b_limb);
      if (!cuda::std::exchange(started, true)) {
        Barriers::wait_until_ready(params.paired);
        wait_for_previous_kernel();
      }
#pragma unroll 1
      for (int left = work.k_tiles; left > 0; --left, first.advance(), second.advance()) {
#pragma unroll
        for (int piece = 0; piece < S::kPlanes; ++piece, ring.advance()) {
          ring.wait_until_empty();
          if (elect_one()) {
            first.load(ring, piece);
            if (has_second) second.load(ring, piece);
            // The phase cannot end before this arrival, however early the bytes come.
            if (warp == 0) ring.full().arrive_expecting(params.loaded_bytes);
          }
        }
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
  if (warp != 0) return;
  // The other block's last releases must find this one still running.
#pragma unroll 1
  for (int i = params.paired ? params.stages : 0; i > 0; --i, ring.advance())
    ring.wait_until_empty();
}

}  // namespace tcmm::wgmma
