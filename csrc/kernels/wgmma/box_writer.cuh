#pragma once

#include "device/hopper/tma.cuh"
#include "kernels/wgmma/shape.cuh"

namespace tcmm::wgmma {

/// Takes 16 rows of a warp's rounded results, as wgmma lays them out, to global memory. Each warp
/// has its own buffers, so none waits for another.
template <int kColumns>
class BoxWriter {
 public:
  static constexpr int kPairs = kColumns / 4;  ///< That a lane holds
  static constexpr int kLineBytes = 2 * kColumns;
  static constexpr int kBuffers = kStagingBytesPerWarp / (kStoreBoxRows * kLineBytes);

  TCMM_DEVICE explicit BoxWriter(char* staging) : staging_(staging) {}

  TCMM_DEVICE void write_by_tma(const CUtensorMap& map, const Box& box,
                                const uint32_t (&pairs)[kPairs]) {
    const uint32_t buffer = shared_address(staging_) + next_buffer_ * kStoreBoxRows * kLineBytes;
    next_buffer_ = (next_buffer_ + 1) % kBuffers;
    if (lane_index() == 0) wait_for_store_sources<kBuffers - 1>();
    __syncwarp();
    const uint32_t line = lane_index() % kStoreBoxRows * kLineBytes;
    stage(pairs, buffer + line, line / 128 % (kLineBytes / kChunkBytes));
    fence_for_tma();
    __syncwarp();
    if (lane_index() == 0) store_box(map, box, buffer);
  }

  /// For rows that TMA cannot reach: aligned pairs first, then what is left at either end.
  TCMM_DEVICE void write_unaligned(const Output& output, const Box& box,
                                   const uint32_t (&pairs)[kPairs]) const {
    constexpr int kPitch = kColumns + 8;
    constexpr int kLanesPerRow = kColumns / 2;
    constexpr int kRowStep = 2 * kWarpSize / kLanesPerRow;  // Even, so that alignment repeats
    const Matrix& matrix = output.matrix;
    const int lane = lane_index();
    const int rows = output.m - box.outer;
    const int columns = min(output.n - box.inner, kColumns);
    if (columns <= 0) return;
    const auto* lines = reinterpret_cast<const uint16_t (*)[kPitch]>(staging_);
    uint16_t* corner =
        elements<uint16_t>(matrix) + matrix.offset(box.batch, box.outer, 0) + box.inner;
    const auto lead_of = [](const uint16_t* row) {
      return static_cast<int>(reinterpret_cast<uintptr_t>(row) / 2 % 2);
    };

    __syncwarp();
    stage(pairs, shared_address(lines[lane % kStoreBoxRows]), 0);
    __syncwarp();
#pragma unroll 1
    for (int parity = 0; parity < 2; ++parity) {
      const int row = parity + lane / kLanesPerRow * 2;
      uint16_t* target = corner + row * matrix.row_stride;
      const int col = lead_of(target) + lane % kLanesPerRow * 2;
      const int rows_left = col + 1 < columns ? rows - row : 0;
      target += col;
      uint32_t values[kStoreBoxRows / kRowStep];
#pragma unroll
      for (int i = 0; i < kStoreBoxRows / kRowStep; ++i) {
        values[i] = lines[row + i * kRowStep][col] | uint32_t{lines[row + i * kRowStep][col + 1]}
                                                         << 16;
      }
#pragma unroll
      for (int i = 0; i < kStoreBoxRows / kRowStep;
           ++i, step_by(target, kRowStep * matrix.row_stride)) {
        if (i * kRowStep < rows_left) *reinterpret_cast<uint32_t*>(target) = values[i];
      }
    }
    const int row = lane % kStoreBoxRows;
    uint16_t* target = corner + row * matrix.row_stride;
    const bool at_start = lane < kStoreBoxRows;
    const int col = at_start ? 0 : columns - 1;
    if (row < rows && lead_of(target + col) == (at_start ? 1 : 0)) target[col] = lines[row][col];
  }

  /// Must be called before the block exits.
  TCMM_DEVICE void drain() const {
    if (lane_index() == 0) wait_for_store_sources<0>();
  }

 private:
  /// `line` is the address of row `lane % 16`, whose chunks are permuted by `swizzle`.
  static TCMM_DEVICE void stage(const uint32_t (&pairs)[kPairs], uint32_t line, uint32_t swizzle) {
#pragma unroll
    for (int i = 0; i < kPairs / 4; ++i) {
      const uint32_t chunk = 2 * i + lane_index() / kStoreBoxRows;
      store_matrices(line + (chunk ^ swizzle) * kChunkBytes, &pairs[4 * i]);
    }
  }

  char* staging_;
  uint32_t next_buffer_ = 0;
};

}  // namespace tcmm::wgmma
