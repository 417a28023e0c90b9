#pragma once

#include "device/epilogue.cuh"
#include "kernels/tiled/tile_loader.cuh"

namespace tcmm::tiled {

/// A thread's sums, in 4x4 blocks. The blocks of a warp's 4 by 8 lanes make up 16x32 strips, so a
/// warp's 16-byte reads of shared memory are contiguous.
template <class Sum, int kRow>
class ThreadTile {
 public:
  static constexpr Tile kTile = kConfigs[kRow].tile;
  static constexpr Tile kPart = kConfigs[kRow].part;

  struct Stage {
    SharedTile<Sum, kTile.m, kTile.k> a;
    SharedTile<Sum, kTile.n, kTile.k> b;
  };

  TCMM_DEVICE ThreadTile()
      : warp_row_(threadIdx.x / kWarpSize % kWarpsDown * kDown * kStripRows),
        warp_col_(threadIdx.x / kWarpSize / kWarpsDown * kAcross * kStripColumns) {}

  /// Reads the operands of step `k`. Even and odd steps have their own registers, so that one can
  /// load while the other is multiplied.
  TCMM_DEVICE void read(Stage& stage, int k) {
#pragma unroll
    for (int i = 0; i < kDown; ++i)
      a_[k % 2][i] = stage.a.quad(k, warp_row_ + i * kStripRows + lane_row());
#pragma unroll
    for (int j = 0; j < kAcross; ++j) {
      b_[k % 2][j] = stage.b.quad(k, warp_col_ + j * kStripColumns + lane_col());
    }
  }

  TCMM_DEVICE void multiply(int k) {
#pragma unroll
    for (int i = 0; i < kPart.m; ++i) {
#pragma unroll
      for (int step = 0; step < kPart.n; ++step) {
        // Turning round at the end of a row lets each instruction reuse an operand of the last.
        const int j = i % 2 == 0 ? step : kPart.n - 1 - step;
        sums_[i][j] =
            multiply_add(a_[k % 2][i / 4].value[i % 4], b_[k % 2][j / 4].value[j % 4], sums_[i][j]);
      }
    }
  }

  /// `at` is the corner of the block's tile.
  TCMM_DEVICE void store(const Output& output, const Position& at, void* shared) const {
    auto& strip =
        static_cast<Strip<Sum, kStripRows, kStripColumns, kStripColumns>*>(shared)[warp_index()];
#pragma unroll 1
    for (int index = 0; index < kDown * kAcross; ++index) {
      visit_index<kDown * kAcross>(index, [&](auto fixed) {
      // Scalar stores: a vector store would tie the sums to registers whose banks clash.
#pragma unroll
        for (int i = 0; i < 16; ++i) {
          const_cast<volatile Sum&>(strip.values[lane_row() + i / 4][lane_col() + i % 4]) =
              sums_[fixed / kAcross * 4 + i / 4][fixed % kAcross * 4 + i % 4];
        }
      });
      const Position corner{at.batch, at.row + warp_row_ + index / kAcross * kStripRows,
                            at.col + warp_col_ + index % kAcross * kStripColumns, at.split};
      strip.drain(corner,
                  [&](const Position& mine, auto& sums) { finish_column(output, mine, sums); });
    }
  }

 private:
  static constexpr int kDown = kPart.m / 4;
  static constexpr int kAcross = kPart.n / 4;
  static constexpr int kWarpsDown = kTile.m / (kDown * kStripRows);

  // Neighbouring lanes share their columns, which lets a 16-byte read serve two lanes at once.
  static TCMM_DEVICE int lane_row() { return (lane_index() / 16 * 2 + lane_index() % 2) * 4; }
  static TCMM_DEVICE int lane_col() { return lane_index() / 2 % 8 * 4; }

  int warp_row_;
  int warp_col_;
  Quad<Sum> a_[2][kDown];
  Quad<Sum> b_[2][kAcross];
  Sum sums_[kPart.m][kPart.n] = {};
};

}  // namespace tcmm::tiled
