#pragma once

#include "device/mma.cuh"
#include "kernels/wmma/swizzled/operand_tile.cuh"
#include "plan/configs.h"

namespace tcmm::wmma::swizzled {

/// 16 rows by 16 elements of K, as four 8x8 matrices. That is one A operand of mma.sync, or two B
/// operands.
using Fragment = uint32_t[4];

/// Reads a warp's fragments from an operand whose tiles `T`, an `OperandTile`, lays out.
template <class T, bool kIsA>
class FragmentReader {
 public:
  /// `row` is the warp's first, a multiple of 64.
  TCMM_DEVICE FragmentReader(uint32_t first_tile, int row) {
    // Each eight lanes point at the lines of one matrix. A takes its matrices along M first, and B
    // along K first.
    const int matrix = lane_index() / 8;
    const int row_half = kIsA ? matrix % 2 : matrix / 2;
    const int k_half = kIsA ? matrix / 2 : matrix % 2;
    const int line = lane_index() % 8 + 8 * (T::kKMajor ? row / 8 + row_half : k_half);
    const int chunk = T::kKMajor ? k_half : row / T::kChunk + row_half;
#pragma unroll
    for (int i = 0; i < kAlongLine; ++i)
      addresses_[i] = first_tile + T::offset(line, chunk + 2 * i);
  }

  /// Reads the warp's fragment `index` for `step`. Both count 16 elements.
  TCMM_DEVICE void read(Fragment& fragment, uint32_t stage, int index, int step) const {
    const uint32_t address = addresses_[T::kKMajor ? step : index] + stage +
                             (T::kKMajor ? index : step) * 16 * T::kLineBytes;
    load_matrices<!T::kKMajor>(address, fragment);
  }

 private:
  static constexpr int kAlongLine = T::kPanelChunks / 2;

  /// The permutation makes a move along a line depend on the lane, so each has its own address.
  uint32_t addresses_[kAlongLine];
};

/// A warp's sums, as 16x8 blocks. Lane l holds columns 2 (l % 4) and the next, of row l / 4 in
/// elements 0 and 1 and of row l / 4 + 8 in elements 2 and 3.
template <int kConfig>
struct WarpSums {
  static constexpr Tile kTile = kConfigs[kConfig].tile;
  static constexpr Tile kSubtile = kConfigs[kConfig].subtile;
  static constexpr int kDown = kSubtile.m / 16;
  static constexpr int kAcross = kSubtile.n / 8;

  // The warp's corner within the block's tile.
  static TCMM_DEVICE int row() { return warp_index() % (kTile.m / kSubtile.m) * kSubtile.m; }
  static TCMM_DEVICE int col() { return warp_index() / (kTile.m / kSubtile.m) * kSubtile.n; }

  /// Adds 16 elements of K to block (i, j). `b` holds block j and its neighbour.
  template <bool kBfloat>
  TCMM_DEVICE void multiply(int i, int j, const Fragment& a, const Fragment& b) {
    multiply_16x8x16<kBfloat>(blocks[i][j], a, b[j % 2 * 2], b[j % 2 * 2 + 1]);
  }

  TCMM_DEVICE auto& flat() { return reinterpret_cast<float (&)[kDown * kAcross * 4]>(blocks); }

  float blocks[kDown][kAcross][4] = {};
};

}  // namespace tcmm::wmma::swizzled
