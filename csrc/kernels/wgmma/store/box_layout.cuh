#pragma once

#include "device/hopper/tma.cuh"
#include "kernels/wgmma/traits.cuh"

namespace tcmm::wgmma {

/// Sixteen rows of an M x N matrix in a warp's staging buffer, swizzled as TMA has them, and where
/// each of a lane's accumulators lies among them.
template <int kElementBytes, int kTileColumns>
struct BoxLayout {
  static constexpr int kColumns = store_box_columns(kTileColumns, kElementBytes);
  static constexpr int kAcross = kTileColumns / kColumns;
  static constexpr int kValues = kColumns / 2;  ///< In each lane
  static constexpr int kLineBytes = kColumns * kElementBytes;
  static constexpr int kBytes = kStoreBoxRows * kLineBytes;
  static constexpr int kBuffers = kStagingBytesPerWarp / kBytes;

  int lane;

  /// For 16-bit elements: the line that this lane gives to ldmatrix or stmatrix, for the values
  /// from 8 `group`.
  TCMM_DEVICE uint32_t line_of_group(uint32_t buffer, int group) const {
    return at(buffer, lane % kStoreBoxRows, 2 * group + lane / kStoreBoxRows);
  }

  /// For float32: where values 2 `pair` and 2 `pair` + 1 lie.
  TCMM_DEVICE uint32_t place_of_pair(uint32_t buffer, int pair) const {
    return at(buffer, lane / 4, pair / 2 * 2 + lane % 4 / 2) + pair % 2 * 8 * kLineBytes +
           lane % 2 * 8;
  }

  /// Calls `use(i, value)` for each of the lane's values.
  template <class Use>
  TCMM_DEVICE void read(uint32_t buffer, Dtype dtype, Use use) const {
#pragma unroll
    for (int group = 0; group < kValues / 8; ++group) {
      [[maybe_unused]] uint32_t pairs[4];
      if constexpr (kElementBytes == 2) load_matrices(line_of_group(buffer, group), pairs);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        float2 pair;
        if constexpr (kElementBytes == 2) {
          pair = unpack(dtype == Dtype::BF16, pairs[i]);
        } else {
          pair = load_shared_pair(place_of_pair(buffer, 4 * group + i));
        }
        use(8 * group + 2 * i, pair.x);
        use(8 * group + 2 * i + 1, pair.y);
      }
    }
  }

  /// Where a 16-byte chunk of a row lies.
  static TCMM_DEVICE uint32_t at(uint32_t buffer, uint32_t row, uint32_t chunk) {
    const uint32_t swizzle = row * kLineBytes / 128 % (kLineBytes / kChunkBytes);
    return buffer + row * kLineBytes + (chunk ^ swizzle) * kChunkBytes;
  }
};

}  // namespace tcmm::wgmma
