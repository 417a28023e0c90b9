#pragma once

#include "device/epilogue.cuh"
#include "kernels/wmma/swizzled/fragments.cuh"

// The two ways from a warp's sums to the output. `at` is the corner of the warp's part, and
// `shared` the block's stages, which no warp reads any longer.
namespace tcmm::wmma::swizzled {

/// Any epilogue and any output, through `finish_column`.
template <class Sums>
TCMM_DEVICE void store_by_strips(const Sums& sums, const Output& output, const Position& at,
                                 char* shared) {
  constexpr int kBlocks = kWarpSize / 8;
  constexpr int kStrips = Sums::kAcross / kBlocks;
  auto& strip = reinterpret_cast<Strip<float, 16, kWarpSize, kWarpSize + 8>*>(shared)[warp_index()];
#pragma unroll 1
  for (int index = 0; index < Sums::kDown * kStrips; ++index) {
    visit_index<Sums::kDown * kStrips>(index, [&](auto fixed) {
#pragma unroll
      for (int i = 0; i < 2 * kBlocks; ++i) {
        const float* pair =
            sums.blocks[fixed / kStrips][fixed % kStrips * kBlocks + i / 2] + i % 2 * 2;
        float& target =
            strip.values[lane_index() / 4 + i % 2 * 8][i / 2 * 8 + lane_index() % 4 * 2];
        reinterpret_cast<float2&>(target) = {pair[0], pair[1]};
      }
    });
    const Position corner{at.batch, at.row + index / kStrips * 16,
                          at.col + index % kStrips * kWarpSize, at.split};
    strip.drain(corner,
                [&](const Position& mine, auto& accum) { finish_column(output, mine, accum); });
  }
}

/// alpha and a bias, in the order and with the roundings of `apply_epilogue`.
template <class Sums>
TCMM_DEVICE void scale_and_add_bias(Sums& sums, const Output& output, const Position& at) {
  const Epilogue& epilogue = output.epilogue;
  const auto for_each_in_block_column = [&](int j, auto visit) {
#pragma unroll
    for (int i = 0; i < 4 * Sums::kDown; ++i) visit(sums.blocks[i / 4][j][i % 4], i % 2);
  };
  if (!epilogue.alpha.is_one) {
    const float alpha = value_of<float>(epilogue.alpha);
#pragma unroll
    for (int j = 0; j < Sums::kAcross; ++j)
      for_each_in_block_column(j, [&](float& sum, int) { sum = multiply(alpha, sum); });
  }
  if (!epilogue.addend.present()) return;

  // Each lane loads two columns, and shuffles hand them to the lanes that need them.
  static_assert(Sums::kSubtile.n == 2 * kWarpSize);
  const int col = at.col + 2 * lane_index();
  float mine[2];
  load_column(epilogue.addend.transposed(), {at.batch, col, 0}, output.n - col, mine);
  const float beta = value_of<float>(epilogue.beta);
#pragma unroll
  for (int j = 0; j < Sums::kAcross; ++j) {
    const int owner = 4 * j + lane_index() % 4;
    const float bias[] = {__shfl_sync(kAllLanes, mine[0], owner),
                          __shfl_sync(kAllLanes, mine[1], owner)};
    for_each_in_block_column(
        j, [&](float& sum, int odd) { sum = multiply_add(beta, bias[odd], sum); });
  }
}

/// Rounds the sums to half precision, and stores them in whole chunks. Rows must be aligned, and N
/// a multiple of 8. A turn through shared memory gives each store four whole cache lines.
template <class Sums>
TCMM_DEVICE void store_chunks(const Sums& sums, const Output& output, const Position& at,
                              char* shared) {
  using T = OperandTile<Sums::kSubtile.m, Sums::kSubtile.n, true>;
  char* staging = shared + warp_index() * T::kBytes;
  const int lane = lane_index();
  const auto stage_as = [&]<class Half>(Half) {
#pragma unroll
    for (int j = 0; j < Sums::kAcross; ++j) {
      char* first = staging + T::offset(lane / 4, j) + lane % 4 * sizeof(uint32_t);
#pragma unroll
      for (int i = 0; i < 2 * Sums::kDown; ++i) {
        const float* pair = sums.blocks[i / 2][j] + i % 2 * 2;
        *reinterpret_cast<uint32_t*>(first + i * 8 * T::kLineBytes) = pack<Half>(pair[0], pair[1]);
      }
    }
  };
  output.matrix.dtype == Dtype::BF16 ? stage_as(__nv_bfloat16{}) : stage_as(__half{});
  __syncwarp();

  constexpr int kRowStep = kWarpSize / T::kPanelChunks;
  const int row = lane / T::kPanelChunks;
  const int chunk = lane % T::kPanelChunks;
  const int col = at.col + chunk * T::kChunk;
  const int rows_left = col < output.n ? output.m - at.row - row : 0;
  uint16_t* target =
      elements<uint16_t>(output.matrix) + output.matrix.offset(at.batch, at.row + row, col);
#pragma unroll
  for (int i = 0; i < T::kRows; i += kRowStep) {
    const char* source = staging + T::offset(row + i % 8, chunk) + i / 8 * 8 * T::kLineBytes;
    store_if(i < rows_left, target, *reinterpret_cast<const uint4*>(source));
    step_by(target, kRowStep * output.matrix.row_stride);
  }
}

}  // namespace tcmm::wmma::swizzled
