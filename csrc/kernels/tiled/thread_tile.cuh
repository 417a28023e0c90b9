#pragma once

#include "device/epilogue.cuh"
#include "kernels/tiled/tile_loader.cuh"

namespace tcmm::tiled {

/// A thread's accumulators, in 4x4 blocks. A warp's lanes form a 4x8 grid whose blocks make up a
/// 16x32 strip, so the warp's 16-byte reads of shared memory are contiguous.
template <class Accum, int kConfig>
class ThreadTile {
 public:
  static constexpr Tile kTile = kConfigs[kConfig].tile;
  static constexpr Tile kSubtile = kConfigs[kConfig].subtile;

  struct Stage {
    SharedTile<Accum, kTile.m, kTile.k> a;
    SharedTile<Accum, kTile.n, kTile.k> b;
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

  /// The same from any layout, through `quad(k, offset)` of a view that starts at the thread's
  /// first row, and of one that starts at its first column.
  template <class View>
  TCMM_DEVICE void read(const View& a, const View& b, int k) {
#pragma unroll
    for (int i = 0; i < kDown; ++i) a_[k % 2][i] = a.quad(k, i * kStripRows);
#pragma unroll
    for (int j = 0; j < kAcross; ++j) b_[k % 2][j] = b.quad(k, j * kStripColumns);
  }

  TCMM_DEVICE int warp_row() const { return warp_row_; }
  TCMM_DEVICE int warp_col() const { return warp_col_; }

  // Neighbouring lanes share their columns, which lets a 16-byte read serve two lanes at once.
  static TCMM_DEVICE int lane_row() { return (lane_index() / 16 * 2 + lane_index() % 2) * 4; }
  static TCMM_DEVICE int lane_col() { return lane_index() / 2 % 8 * 4; }

  /// Accumulator (i, j) lies `i / 4` strips and `i % 4` rows below the first, and likewise for j.
  TCMM_DEVICE Accum& operator()(int i, int j) { return accum_[i][j]; }

  TCMM_DEVICE void multiply(int k) {
#pragma unroll
    for (int i = 0; i < kSubtile.m; ++i) {
#pragma unroll
      for (int step = 0; step < kSubtile.n; ++step) {
        // In serpentine order, each instruction reuses an operand of the one before.
        const int j = i % 2 == 0 ? step : kSubtile.n - 1 - step;
        accum_[i][j] = multiply_add(a_[k % 2][i / 4].value[i % 4], b_[k % 2][j / 4].value[j % 4],
                                    accum_[i][j]);
      }
    }
  }

  /// `at` is the corner of the block's tile.
  TCMM_DEVICE void store(const Output& output, const Position& at, void* shared) const {
    drain(at, shared,
          [&](const Position& mine, auto& accum) { finish_column(output, mine, accum); });
  }

  /// Calls `finish` as a Strip does, for each of this warp's strips.
  template <class Finish>
  TCMM_DEVICE void drain(const Position& at, void* shared, Finish finish) const {
    auto& strip =
        static_cast<Strip<Accum, kStripRows, kStripColumns, kStripColumns>*>(shared)[warp_index()];
#pragma unroll 1
    for (int index = 0; index < kDown * kAcross; ++index) {
      visit_index<kDown * kAcross>(index, [&](auto fixed) {
      // The stores are scalar because a vector store needs adjacent registers, which would cause
      // register bank conflicts among the accumulators.
#pragma unroll
        for (int i = 0; i < 16; ++i) {
          const_cast<volatile Accum&>(strip.values[lane_row() + i / 4][lane_col() + i % 4]) =
              accum_[fixed / kAcross * 4 + i / 4][fixed % kAcross * 4 + i % 4];
        }
      });
      const Position corner{at.batch, at.row + warp_row_ + index / kAcross * kStripRows,
                            at.col + warp_col_ + index % kAcross * kStripColumns, at.split};
      strip.drain(corner, finish);
    }
  }

 private:
  static constexpr int kDown = kSubtile.m / 4;
  static constexpr int kAcross = kSubtile.n / 4;
  static constexpr int kWarpsDown = kTile.m / (kDown * kStripRows);

  int warp_row_;
  int warp_col_;
  Quad<Accum> a_[2][kDown];
  Quad<Accum> b_[2][kAcross];
  Accum accum_[kSubtile.m][kSubtile.n] = {};
};

}  // namespace tcmm::tiled
