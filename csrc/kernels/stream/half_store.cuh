#pragma once

#include "device/chunk.cuh"
#include "device/epilogue.cuh"
#include "kernels/stream/warp_work.cuh"

// Stores a warp's 32x32 tile. Lane 4g + t holds rows 4g to 4g + 3 of columns 8t to 8t + 7, so each
// of its rows makes one chunk of halves.
namespace tcmm::stream {

constexpr int kLaneColumns = 8;

using LaneSums = float[kQuad * kLaneColumns];

/// For an epilogue of only alpha and an addend. That and the output are halves, in whole chunks.
TCMM_DEVICE void store_chunks(const Output& output, const WarpWork& work, LaneSums& sums) {
  const int row = work.row + lane_index() / kQuad * kQuad;
  const int col = work.col + lane_index() % kQuad * kLaneColumns;
  const int rows = col < output.n ? output.m - row : 0;
  const bool bfloat = output.matrix.dtype == Dtype::BF16;
  const Epilogue& epilogue = output.epilogue;
  if (!output.plain) {
#pragma unroll
    for (float& sum : sums) sum = multiply(value_of<float>(epilogue.alpha), sum);
  }
  if (const Matrix& addend = epilogue.addend; !output.plain && addend.present()) {
    const uint16_t* source = elements<uint16_t>(addend) + addend.offset(work.batch, row, col);
    Run<uint32_t, kLaneColumns / 2> chunks[kQuad] = {};
#pragma unroll
    for (int i = 0; i < kQuad; ++i, step_by(source, addend.row_stride)) {
      if (i < rows) chunks[i] = *reinterpret_cast<const Run<uint32_t, kLaneColumns / 2>*>(source);
    }
#pragma unroll
    for (int i = 0; i < kQuad * kLaneColumns; i += 2) {
      const float2 pair = unpack(bfloat, chunks[i / kLaneColumns].values[i % kLaneColumns / 2]);
      sums[i] = multiply_add(value_of<float>(epilogue.beta), pair.x, sums[i]);
      sums[i + 1] = multiply_add(value_of<float>(epilogue.beta), pair.y, sums[i + 1]);
    }
  }
  uint16_t* target = elements<uint16_t>(output.matrix) + output.matrix.offset(work.batch, row, col);
#pragma unroll
  for (int i = 0; i < kQuad; ++i, step_by(target, output.matrix.row_stride)) {
    const auto pair = [&](int j) {
      return pack(bfloat, sums[i * kLaneColumns + j], sums[i * kLaneColumns + j + 1]);
    };
    store_if(i < rows, target, uint4{pair(0), pair(2), pair(4), pair(6)});
  }
}

/// For any output, half of the rows at a time.
TCMM_DEVICE void store_by_strips(const Output& output, const WarpWork& work, const LaneSums& sums) {
  constexpr int kHeight = 16;
  __shared__ __align__(kChunkBytes) Strip<float, kHeight, kWarpSize, kWarpSize + kQuad>
      strips[kWarps];
  auto& strip = strips[warp_index()];
  const int row = lane_index() / kQuad * kQuad;
  const int col = lane_index() % kQuad * kLaneColumns;
#pragma unroll 1
  for (int first = 0; first < min(2 * kHeight, output.m - work.row); first += kHeight) {
    if (row - row % kHeight == first) {
#pragma unroll
      for (int i = 0; i < kQuad * kLaneColumns; i += kQuad) {
        *reinterpret_cast<float4*>(
            &strip.values[row % kHeight + i / kLaneColumns][col + i % kLaneColumns]) = {
            sums[i], sums[i + 1], sums[i + 2], sums[i + 3]};
      }
    }
    strip.drain(
        {.batch = work.batch, .row = work.row + first, .col = work.col, .split = work.split},
        [&](const Position& at, float (&column)[kHeight]) { finish_column(output, at, column); });
  }
}

}  // namespace tcmm::stream
