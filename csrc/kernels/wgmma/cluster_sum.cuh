#pragma once

#include "kernels/wgmma/ring.cuh"

namespace tcmm::wgmma {

/// Each block of the cluster holds the same tile, summed over its own range of K. Warp w of every
/// block sends its sums to the block of rank w % ranks, whose own warp w adds them in the order of
/// the ranks. Returns whether this warp now holds finished sums. They travel as they lie in
/// registers, into the memory of the stages, so the usual epilogue follows.
template <class S>
TCMM_DEVICE bool sum_over_cluster(typename S::Sums& sums, char* shared, int warp, int rank,
                                  int ranks, bool has_rows) {
  using Sum = typename S::Sum;
  constexpr int kQuads = S::kRowBlocks * S::kTileN / 8;
  struct alignas(16) Quad {
    Sum value[4];
  };
  using Slot = Quad[kQuads][kWarpSize];
  Sum* flat = &sums[0][0];
  Slot* slots = reinterpret_cast<Slot*>(shared + kBarrierBytes) + warp / ranks * ranks;
  const int owner = warp % ranks;
  const Mbarrier arrived = Barriers{shared_address(shared)}.partials(warp);
  const uint32_t target = in_block(shared_address(&slots[rank][0][lane_index()]), owner);
  const Mbarrier at_owner{in_block(arrived.address, owner)};

  meet_cluster();  // No block reads its stages any more.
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
