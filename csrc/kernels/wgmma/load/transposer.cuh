#pragma once

#include "device/hopper/tma.cuh"
#include "kernels/wgmma/ring.cuh"

namespace tcmm::wgmma {

/// wgmma reads 32-bit operands only if they are K-major. So the consumers transpose the others in
/// place, while the tensor cores multiply the previous stage. A box arrives as 32 lines of 64
/// elements and leaves as 64 swizzled lines of 32. A warpgroup takes whole boxes, and each of its
/// threads a square of 4 x 4.
template <class C>
class Transposer {
 public:
  TCMM_DEVICE Transposer() : warpgroup_(warp_index() / 4) {
    // Each run of eight lanes reads eight different chunks of a line, and writes eight too.
    const uint32_t thread = threadIdx.x % kWarpgroupThreads;
    const uint32_t row = thread % 16 * 4;
    const uint32_t k_chunk = thread / 16 ^ thread / 2 % 4;
    source_ = k_chunk * 4 * kSourcePitch + row * sizeof(float);
    target_ = row * kLineBytes + (k_chunk ^ row % 8) * kChunkBytes;
  }

  template <bool kKMajorA, bool kKMajorB>
  TCMM_DEVICE void run(const Params& params, const Ring& ring) const {
    if constexpr (!kKMajorA) transpose<C::kTileM / kWgmmaRows>(ring.address());
    if constexpr (!kKMajorB) transpose<C::kTileN / kWgmmaRows>(ring.address() + params.b_offset);
    fence_for_async_reads();
    // A warpgroup multiplies its own rows of A, but all of B.
    kKMajorB ? sync_own_warpgroup() : sync_first_threads<C::kConsumerWarps * kWarpSize>();
  }

 private:
  using Square = uint32_t[4][4];

  static_assert(C::kWarpgroupRows == kWgmmaRows && C::kTileN % kWgmmaRows == 0);
  static constexpr int kSourcePitch = kWgmmaRows * sizeof(float);
  static constexpr int kBoxBytes = kWgmmaRows * kLineBytes;

  TCMM_DEVICE void sync_own_warpgroup() const {
    sync_warpgroup(C::kWarpgroupsPerTile == 1 ? 0 : warpgroup_);
  }

  template <int kBoxes>
  TCMM_DEVICE void transpose(uint32_t first_box) const {
    constexpr int kTurns = ceil_div(kBoxes, C::kWarpgroupsPerTile);
    const auto for_each_box = [&](auto visit) {
#pragma unroll
      for (int turn = 0; turn < kTurns; ++turn) {
        const int box = turn * C::kWarpgroupsPerTile + warpgroup_;
        if (kBoxes % C::kWarpgroupsPerTile == 0 || box < kBoxes)
          visit(turn, first_box + box * kBoxBytes);
      }
    };
    Square squares[kTurns];
    for_each_box([&](int turn, uint32_t box) { read(box, squares[turn]); });
    sync_own_warpgroup();
    for_each_box([&](int turn, uint32_t box) { write(box, squares[turn]); });
  }

  TCMM_DEVICE void read(uint32_t box, Square& square) const {
#pragma unroll
    for (int k = 0; k < 4; ++k) load_shared_chunk(box + source_ + k * kSourcePitch, square[k]);
  }

  TCMM_DEVICE void write(uint32_t box, const Square& square) const {
#pragma unroll
    for (int row = 0; row < 4; ++row) {
      const uint32_t line[] = {square[0][row], square[1][row], square[2][row], square[3][row]};
      store_shared_chunk(box + (target_ ^ row * kChunkBytes) + row * kLineBytes, line);
    }
  }

  int warpgroup_;
  uint32_t source_;  ///< Of the thread's square, in a box
  uint32_t target_;
};

}  // namespace tcmm::wgmma
