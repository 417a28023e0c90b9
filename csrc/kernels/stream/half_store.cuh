#pragma once

#include "device/chunk.cuh"
#include "device/epilogue.cuh"
#include "kernels/stream/warp_work.cuh"

// Stores a warp's 32x32 tile. Lane 4g + t holds rows 4g to 4g + 3 of columns 8t to 8t + 7, so each
// of its rows makes one chunk of halves.
namespace tcmm::stream {

constexpr int kLaneColumns = 8;

using LaneSums = float[kQuad * kLaneColumns];

/// The rows that a lane holds inside the output, and where they start.
struct LanePlace {
  BatchIndex batch;
  int row;
  int col;
  int rows;
};

TCMM_DEVICE void add_chunks(const Matrix& matrix, float factor, const LanePlace& at,
                            LaneSums& sums) {
  if (!matrix.present()) return;
  using Chunk = Run<uint32_t, kLaneColumns / 2>;
  const uint16_t* source = elements<uint16_t>(matrix) + matrix.offset(at.batch, at.row, at.col);
  Chunk chunks[kQuad] = {};
#pragma unroll
  for (int i = 0; i < kQuad; ++i, step_by(source, matrix.row_stride)) {
    if (i < at.rows) chunks[i] = *reinterpret_cast<const Chunk*>(source);
  }
#pragma unroll
  for (int i = 0; i < kQuad * kLaneColumns; i += 2) {
    const float2 pair =
        unpack(matrix.dtype == Dtype::BF16, chunks[i / kLaneColumns].values[i % kLaneColumns / 2]);
    sums[i] = multiply_add(factor, pair.x, sums[i]);
    sums[i + 1] = multiply_add(factor, pair.y, sums[i + 1]);
  }
}

/// For an epilogue that only scales and adds. Its matrices and the output are halves, in whole
/// chunks.
TCMM_DEVICE void store_chunks(const Output& output, const WarpWork& work, LaneSums& sums) {
  const int row = work.row + lane_index() / kQuad * kQuad;
  const int col = work.col + lane_index() % kQuad * kLaneColumns;
  const LanePlace at{work.batch, row, col, col < output.n ? output.m - row : 0};
  if (!output.plain) {
    const Epilogue& epilogue = output.epilogue;
#pragma unroll
    for (float& sum : sums) sum = multiply(value_of<float>(epilogue.alpha), sum);
    add_chunks(epilogue.addend, value_of<float>(epilogue.beta), at, sums);
    add_chunks(epilogue.residual, 1, at, sums);
  }
  const bool bfloat = output.matrix.dtype == Dtype::BF16;
  uint16_t* target = elements<uint16_t>(output.matrix) + output.matrix.offset(work.batch, row, col);
#pragma unroll
  for (int i = 0; i < kQuad; ++i, step_by(target, output.matrix.row_stride)) {
    const auto pair = [&](int j) {
      return pack(bfloat, sums[i * kLaneColumns + j], sums[i * kLaneColumns + j + 1]);
    };
    store_if(i < at.rows, target, uint4{pair(0), pair(2), pair(4), pair(6)});
  }
}

/// For any output, half of the rows at a time.
TCMM_DEVICE void store_by_strips(const Output& output, const WarpWork& work, const LaneSums& sums) {
  __shared__ __align__(kChunkBytes) Strip<float, kStripRows, kWarpSize, kWarpSize + kQuad>
      strips[kWarps];
  auto& strip = strips[warp_index()];
  const int row = lane_index() / kQuad * kQuad;
  const int col = lane_index() % kQuad * kLaneColumns;
#pragma unroll 1
  for (int first = 0; first < min(2 * kStripRows, output.m - work.row); first += kStripRows) {
    if (row - row % kStripRows == first) {
#pragma unroll
      for (int i = 0; i < kQuad * kLaneColumns; i += kQuad) {
        *reinterpret_cast<float4*>(
            &strip.values[row % kStripRows + i / kLaneColumns][col + i % kLaneColumns]) = {
            sums[i], sums[i + 1], sums[i + 2], sums[i + 3]};
      }
    }
    strip.drain(
        {.batch = work.batch, .row = work.row + first, .col = work.col, .split = work.split},
        [&](const Position& at, float (&column)[kStripRows]) {
          finish_column(output, at, column);
        });
  }
}

}  // namespace tcmm::stream
