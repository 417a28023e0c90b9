#pragma once

#include "device/hopper/tma.cuh"
#include "device/mma.cuh"
#include "kernels/wgmma/traits.cuh"

namespace tcmm::wgmma {

/// Where a 16-byte chunk of a row lies in a box that TMA has swizzled.
template <int kRowBytes>
TCMM_DEVICE uint32_t swizzled_chunk(uint32_t buffer, uint32_t row, uint32_t chunk) {
  const uint32_t swizzle = row * kRowBytes / 128 % (kRowBytes / kChunkBytes);
  return buffer + row * kRowBytes + (chunk ^ swizzle) * kChunkBytes;
}

/// Sixteen rows of an M x N matrix in a warp's staging buffer, swizzled as TMA has them, and where
/// each of a lane's accumulators lies among them.
template <int kElementBytes, int kTileColumns>
struct BoxLayout {
  static constexpr bool kHoldsHalves = kElementBytes == 2;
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
    return swizzled_chunk<kLineBytes>(buffer, lane % kStoreBoxRows,
                                      2 * group + lane / kStoreBoxRows);
  }

  /// For float32: where values 2 `pair` and 2 `pair` + 1 lie.
  TCMM_DEVICE uint32_t place_of_pair(uint32_t buffer, int pair) const {
    return swizzled_chunk<kLineBytes>(buffer, lane / 4, pair / 2 * 2 + lane % 4 / 2) +
           pair % 2 * 8 * kLineBytes + lane % 2 * 8;
  }

  TCMM_DEVICE void load_halves(uint32_t buffer, int group, uint32_t* pairs) const {
    load_matrices(line_of_group(buffer, group), pairs);
  }

  TCMM_DEVICE float2 load_floats(uint32_t buffer, int pair) const {
    return load_shared_pair(place_of_pair(buffer, pair));
  }
};

/// The same for a configuration that swaps its operands. A warp then holds sixteen columns, and its
/// boxes follow one another down the rows.
template <int kElementBytes, int kTileRows>
struct SwappedBoxLayout {
  static constexpr bool kHoldsHalves = kElementBytes == 2;
  static constexpr int kAcross = kTileRows / kSwappedInputRows;
  static constexpr int kValues = kSwappedInputRows / 2;
  static constexpr int kLineBytes = kStoreBoxRows * kElementBytes;
  static constexpr int kBytes = kSwappedInputRows * kLineBytes;
  static constexpr int kBuffers = kStagingBytesPerWarp / kBytes;

  int lane;

  TCMM_DEVICE void load_halves(uint32_t buffer, int group, uint32_t* pairs) const {
    const uint32_t first =
        swizzled_chunk<kLineBytes>(buffer, lane / 16 * 8 + lane % 8, lane / 8 % 2);
    load_matrices</*kTransposed=*/true>(first + group * 16 * kLineBytes, pairs);
  }

  TCMM_DEVICE float2 load_floats(uint32_t buffer, int pair) const {
    const uint32_t place =
        swizzled_chunk<kLineBytes>(buffer, lane % 4 * 2, pair % 2 * 2 + lane / 16) +
        pair / 2 * 8 * kLineBytes + lane / 4 % 4 * 4;
    return {load_shared_float(place), load_shared_float(place + kLineBytes)};
  }
};

/// Calls `use(i, value)` for each of the lane's values in a box.
template <class Layout, class Use>
TCMM_DEVICE void read_box(const Layout& layout, uint32_t buffer, Dtype dtype, Use use) {
#pragma unroll
  for (int group = 0; group < Layout::kValues / 8; ++group) {
    [[maybe_unused]] uint32_t pairs[4];
    if constexpr (Layout::kHoldsHalves) layout.load_halves(buffer, group, pairs);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      float2 pair;
      if constexpr (Layout::kHoldsHalves) {
        pair = unpack(dtype == Dtype::BF16, pairs[i]);
      } else {
        pair = layout.load_floats(buffer, 4 * group + i);
      }
      use(8 * group + 2 * i, pair.x);
      use(8 * group + 2 * i + 1, pair.y);
    }
  }
}

}  // namespace tcmm::wgmma
