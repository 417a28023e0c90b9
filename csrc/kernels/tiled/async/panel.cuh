#pragma once

#include "device/hopper/tma.cuh"
#include "kernels/tiled/tile_loader.cuh"

// A panel is 32 rows of an operand by 32 of K, in shared memory. The mainloop wants a line for each
// k. A K-major operand arrives with a line for each row, swizzled, and is transposed in place.
namespace tcmm::tiled::async {

/// The offset of `byte` of a line, under TMA's 128-byte swizzle.
TCMM_DEVICE uint32_t swizzled(uint32_t line, uint32_t byte) {
  return line * kLineBytes + (byte ^ line % 8 * kChunkBytes);
}

/// Called by a whole warp. Each lane reads a row. stmatrix lays one register of all the lanes side
/// by side, which makes a line, and writes four such lines at once.
TCMM_DEVICE void transpose_panel(uint32_t panel) {
  constexpr int kChunks = kLineBytes / kChunkBytes;
  const uint32_t row = panel + swizzled(lane_index(), 0);
  uint32_t values[kChunks][4];
#pragma unroll
  for (int i = 0; i < kChunks; ++i) load_shared_chunk(row ^ i * kChunkBytes, values[i]);
  __syncwarp();
#pragma unroll
  for (int i = 0; i < kChunks; ++i)
    hopper::store_matrices(panel + 4 * i * kLineBytes + lane_index() * kChunkBytes, values[i]);
}

/// Transposed panels, seen from one thread's first row.
struct PanelView {
  uint32_t address;

  static TCMM_DEVICE uint32_t offset_of(uint32_t row) {
    return row / kPanelSide * kPanelBytes + row % kPanelSide * sizeof(float);
  }

  /// The thread's first row must lie in the first half of a panel, or `row` be whole panels.
  TCMM_DEVICE Quad<float> quad(int k, int row) const {
    return *static_cast<const Quad<float>*>(
        __cvta_shared_to_generic(address + k * kLineBytes + offset_of(row)));
  }
};

}  // namespace tcmm::tiled::async
