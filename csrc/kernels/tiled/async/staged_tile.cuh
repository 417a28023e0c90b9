#pragma once

#include "kernels/tiled/thread_tile.cuh"

namespace tcmm::tiled::async {

/// Whether `StagedTile::store_quads` can write the output.
inline bool can_store_quads(const Output& output) {
  const auto has_quads = [](const Matrix& matrix) {
    return matrix.dtype == Dtype::F32 && matrix.col_stride == 1 &&
           is_aligned(matrix, matrix.row_stride, sizeof(Quad<float>));
  };
  const Matrix& addend = output.epilogue.addend;
  return output.n % 4 == 0 && has_quads(output.matrix) && only_scales_and_adds(output.epilogue) &&
         (!addend.present() || has_quads(addend));
}

/// A warp's sums, in shared memory. From there the epilogue runs as short loops, and has no say in
/// how the mainloop's registers are allocated.
///
/// Each pair of columns is swapped. A vector store fixes the register bank of an accumulator, and
/// the swap makes it the other bank from its element of B, so that one cycle reads both.
template <int kConfig>
class StagedTile {
 public:
  static constexpr Tile kSubtile = kConfigs[kConfig].subtile;
  static constexpr int kCount = kSubtile.m * kSubtile.n;

  /// A thread's accumulators, in the order in which they are stored.
  static TCMM_DEVICE void gather(ThreadTile<float, kConfig>& accum, float (&sums)[kCount]) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) sums[i] = accum(i / kSubtile.n, i % kSubtile.n ^ 1);
  }

  /// `row` and `col` locate this thread's first accumulator in the warp's tile.
  TCMM_DEVICE void write(const float (&sums)[kCount], int row, int col) {
#pragma unroll
    for (int x = 0; x < kCount; x += 4) {
      const int i = x / kSubtile.n;
      const int j = x % kSubtile.n;
      quad(row + i / 4 * kStripRows + i % 4, col + j / 4 * kStripColumns) = {
          sums[x], sums[x + 1], sums[x + 2], sums[x + 3]};
    }
    __syncwarp();
  }

  /// Any epilogue. `corner` is the warp's.
  TCMM_DEVICE void store(const Output& output, const Position& corner) const {
#pragma unroll 1
    for (int strip = 0; strip < kRows / kStripRows * kAcross; ++strip) {
      const int row = strip / kAcross * kStripRows;
      const int col = strip % kAcross * kStripColumns + lane_index();
      float column[kStripRows];
#pragma unroll
      for (int i = 0; i < kStripRows; ++i) column[i] = values_[row + i][col ^ 1];
      finish_column(output, {corner.batch, corner.row + row, corner.col + col, corner.split},
                    column);
    }
  }

  /// Only alpha and an addend, 16 bytes at a time. It rounds as `finish_column` does.
  TCMM_DEVICE void store_quads(const Output& output, const Position& corner) {
    constexpr int kLanesAcross = kStripColumns / 4;
    constexpr int kLanesDown = kWarpSize / kLanesAcross;
    constexpr int kQuads = kRows / kLanesDown;
    const Epilogue& epilogue = output.epilogue;
    const Matrix& addend = epilogue.addend;
    const int row = lane_index() / kLanesAcross;
    const int rows = output.m - corner.row - row;
    const int end = min(output.n - corner.col, kAcross * kStripColumns);
#pragma unroll 1
    for (int col = lane_index() % kLanesAcross * 4; col < end; col += kStripColumns) {
      const auto first_of = [&](const Matrix& matrix) {
        return elements<float>(matrix) + matrix.offset(corner.batch, int64_t{corner.row} + row, 0) +
               corner.col + col;
      };
      const auto store_all = [&](auto finish) {
        float* target = first_of(output.matrix) + corner.split * output.split_stride;
#pragma unroll
        for (int i = 0; i < kQuads; ++i, step_by(target, kLanesDown * output.matrix.row_stride)) {
          const Quad<float> sums = quad(row + i * kLanesDown, col);
          Quad<float> result;
#pragma unroll
          for (int x = 0; x < 4; ++x)
            result.value[x] = finish(i, x, multiply(epilogue.alpha.narrow, sums.value[x ^ 1]));
          store_if(i * kLanesDown < rows, target, cuda::std::bit_cast<uint4>(result));
        }
      };
      if (!addend.present()) {
        store_all([](int, int, float value) { return value; });
        continue;
      }
      // The addend may be the output, so the compiler would not move its loads ahead of any store.
      Quad<float> addends[kQuads] = {};
      const float* source = first_of(addend);
#pragma unroll
      for (int i = 0; i < kQuads; ++i, step_by(source, kLanesDown * addend.row_stride)) {
        if (i * kLanesDown < rows) addends[i] = *reinterpret_cast<const Quad<float>*>(source);
      }
      store_all([&](int i, int x, float value) {
        return multiply_add(epilogue.beta.narrow, addends[i].value[x], value);
      });
    }
  }

 private:
  static constexpr int kRows = kSubtile.m / 4 * kStripRows;
  static constexpr int kAcross = kSubtile.n / 4;

  TCMM_DEVICE Quad<float>& quad(int row, int col) {
    return reinterpret_cast<Quad<float>&>(values_[row][col]);
  }

  alignas(16) float values_[kRows][kAcross * kStripColumns + kPadding];
};

}  // namespace tcmm::tiled::async
