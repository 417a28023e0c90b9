#pragma once

#include "device/dependent_launch.cuh"
#include "device/epilogue.cuh"
#include "kernels/stream/params.h"
#include "kernels/stream/patch.cuh"

// For an output with a few rows or columns. Each element of the wide operand is used by one
// thread only, so it goes straight to registers. The block shares the narrow operand through shared
// memory. A thread sums one slice of K for four rows of the wide operand.
namespace tcmm::stream {

template <int kConfig>
class NarrowBlock {
 public:
  static constexpr Config kFacts = kConfigs[kConfig];
  static constexpr int kCols = kFacts.tile.n;
  static constexpr int kPatches = kFacts.tile.k / kQuad;
  static constexpr int kMostSlices = most_slices(kFacts);
  static constexpr int kPitch = kMostSlices * kFacts.tile.k + kQuad;
  using Accum = AccumOf<kFacts.math>;

  union Shared {
    /// With two stages, a warp may fill one while another warp still reads the last.
    alignas(kChunkBytes) Accum stages[2][kCols][kPitch];
    Accum partials[kThreads * kQuad * kCols + kMostSlices * (kCols + 1)];
  };

  TCMM_DEVICE explicit NarrowBlock(const SlicedParams& params)
      : params_(params), slices_(1 << params.slice_bits), groups_(kThreads >> params.slice_bits) {
    uint32_t split = blockIdx.x;
    uint32_t index = params.blocks_per_split.pop_digit(split);
    split_ = static_cast<int>(split);
    col_ = static_cast<int>(params.narrow_tiles.pop_digit(index)) * kCols;
    row_ = static_cast<int>(params.wide_tiles.pop_digit(index)) * groups_ * kQuad;
    matrix_ = index;
    // Neighbouring threads run along the wide operand's lines.
    const int thread = static_cast<int>(threadIdx.x);
    const bool k_major = params.wide.access.k_major;
    slice_ = k_major ? thread & (slices_ - 1) : thread * slices_ / kThreads;
    group_ = k_major ? thread >> params.slice_bits : thread & (groups_ - 1);
  }

  TCMM_DEVICE void multiply(Shared& shared) {
    const Matrix& wide = params_.wide.matrix;
    const Matrix& narrow = params_.narrow.matrix;
    const BatchIndex batch = params_.batch.index(matrix_);
    const int row = row_ + group_ * kQuad;
    const int step = slices_ * kPatches * kQuad;
    const int stride = step * params_.splits;
    int64_t wide_offset = wide.offset(batch, row, split_ * step + slice_ * kQuad);
    int64_t narrow_offset = narrow.offset(batch, col_, split_ * step);
    wait_for_previous_kernel();
    let_next_kernel_start();
#pragma unroll 1
    for (int k_left = params_.k - split_ * step, turn = 0; k_left > 0;
         k_left -= stride, turn ^= 1) {
      Accum left[kPatches][kQuad][kQuad];
      visit_patch<Accum>(params_, [&]<class T, class Patch>(T, Patch) {
        Patch patches[kPatches];
#pragma unroll
        for (int i = 0; i < kPatches; ++i) {
          patches[i].fetch(elements<T>(wide) + wide_offset + i * slices_ * kQuad * wide.col_stride,
                           wide, params_.wide.rows - row, k_left - (i * slices_ + slice_) * kQuad);
        }
        stage(elements<T>(narrow) + narrow_offset,
              {kCols, params_.narrow.rows - col_, narrow.row_stride, kPitch},
              {step, k_left, narrow.col_stride, 1}, shared.stages[turn][0]);
#pragma unroll
        for (int i = 0; i < kPatches; ++i) patches[i].widen(left[i]);
      });
      wide_offset += stride * wide.col_stride;
      narrow_offset += stride * narrow.col_stride;
      finish_staging();
#pragma unroll
      for (int i = 0; i < kPatches; ++i)
        accumulate(left[i], shared.stages[turn][0] + (i * slices_ + slice_) * kQuad);
    }
  }

  /// Adds up the slices in shared memory, which also lets the stores follow the output's lines.
  TCMM_DEVICE void finish(Shared& shared) const {
    const int rows = groups_ * kQuad;
    const int col_pitch = rows + 1;  // Odd pitches spread the accesses over the banks.
    const int slice_pitch = (kCols * col_pitch) | 1;
    __syncthreads();
    Accum* own = shared.partials + slice_ * slice_pitch + group_ * kQuad;
#pragma unroll
    for (int i = 0; i < kCols * kQuad; ++i)
      own[i / kQuad * col_pitch + i % kQuad] = accum_[i / kQuad][i % kQuad];
    __syncthreads();

    const Output& output = params_.output;
    const bool swapped = params_.b_is_wide;
    const bool rows_fastest = (swapped ? output.matrix.col_stride : output.matrix.row_stride) == 1;
    const BatchIndex batch = params_.batch.index(matrix_);
#pragma unroll 1
    for (int index = static_cast<int>(threadIdx.x); index < rows * kCols; index += kThreads) {
      const int row = rows_fastest ? index & (rows - 1) : index / kCols;
      const int col = rows_fastest ? index * slices_ / (kThreads * kQuad) : index % kCols;
      const Accum* partial = shared.partials + col * col_pitch + row;
      Accum sum[1] = {*partial};
#pragma unroll 8
      for (int slice = 1; slice < slices_; ++slice) sum[0] += partial[slice * slice_pitch];
      finish_column(
          output,
          {batch, swapped ? col_ + col : row_ + row, swapped ? row_ + row : col_ + col, split_},
          sum);
    }
  }

 private:
  TCMM_DEVICE void accumulate(const Accum (&left)[kQuad][kQuad], const Accum* staged) {
#pragma unroll
    for (int col = 0; col < kCols; ++col) {
      const Quad<Accum> right = *reinterpret_cast<const Quad<Accum>*>(staged + col * kPitch);
#pragma unroll
      for (int i = 0; i < kQuad * kQuad; ++i) {
        Accum& sum = accum_[col][i % kQuad];
        sum = multiply_add(left[i % kQuad][i / kQuad], right.value[i / kQuad], sum);
      }
    }
  }

  const SlicedParams& params_;
  int slices_;
  int groups_;  ///< Of four rows
  int slice_;
  int group_;
  int split_;
  int row_;
  int col_;
  uint32_t matrix_;
  Accum accum_[kCols][kQuad] = {};
};

template <int kConfig>
__global__ __launch_bounds__(kThreads, kConfigs[kConfig].blocks_per_sm) void narrow(
    const __grid_constant__ SlicedParams params) {
  __shared__ typename NarrowBlock<kConfig>::Shared shared;
  NarrowBlock<kConfig> block(params);
  block.multiply(shared);
  block.finish(shared);
}

}  // namespace tcmm::stream
