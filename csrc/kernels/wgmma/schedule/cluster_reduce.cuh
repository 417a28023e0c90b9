#pragma once

#include "kernels/wgmma/barriers.cuh"

namespace tcmm::wgmma {

/// Split-K within a cluster: `ranks` blocks hold the same tile, each over its own range of K. Warp
/// w of each sends its accumulators to the block of rank w % ranks, whose own warp w adds them in
/// the order of the ranks. They are sent in their register layout, into the memory of the stages,
/// so the usual epilogue can follow. With multicast the cluster holds several `tiles`, whose blocks
/// alternate. Returns whether this warp holds the totals.
template <class C>
TCMM_DEVICE bool reduce_over_cluster(typename C::Accumulators& accum, char* shared, int warp,
                                     int rank, int ranks, int tiles, bool has_rows) {
  using Accum = typename C::Accum;
  constexpr int kQuads = C::kRowBlocks * C::kWgmmaColumns / 8;
  struct alignas(16) Quad {
    Accum value[4];
  };
  using Slot = Quad[kQuads][kWarpSize];
  Accum* flat = &accum[0][0];
  Slot* slots = reinterpret_cast<Slot*>(shared + kBarrierBytes) + warp / ranks * ranks;
  const int owner = warp % ranks;
  const int owner_block = owner * tiles + (blockIdx.x & (tiles - 1));
  const Mbarrier arrived = Barriers{shared_address(shared)}.partials(warp);
  const uint32_t target = in_block(shared_address(&slots[rank][0][lane_index()]), owner_block);
  const Mbarrier at_owner{in_block(arrived.address, owner_block)};

  sync_cluster();  // Past this, no block reads its stages.
  if (!has_rows) return false;
  if (rank != owner) {
#pragma unroll
    for (int i = 0; i < kQuads; ++i)
      send_quad(target + i * kWarpSize * sizeof(Quad), flat + 4 * i, at_owner);
    return false;
  }

#pragma unroll
  for (int i = 0; i < kQuads; ++i) {
    slots[rank][i][lane_index()] = {flat[4 * i], flat[4 * i + 1], flat[4 * i + 2], flat[4 * i + 3]};
  }
  if (lane_index() == 0) arrived.arrive_expecting((ranks - 1) * sizeof(Slot));
  arrived.wait(0);
#pragma unroll
  for (int i = 0; i < 4 * kQuads; ++i) flat[i] = 0;
#pragma unroll 1
  for (int sender = 0; sender < ranks; ++sender) {
#pragma unroll
    for (int i = 0; i < kQuads; ++i) {
      const Quad quad = slots[sender][i][lane_index()];
#pragma unroll
      for (int j = 0; j < 4; ++j) flat[4 * i + j] += quad.value[j];
    }
  }
  return true;
}

}  // namespace tcmm::wgmma
