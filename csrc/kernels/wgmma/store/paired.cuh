#pragma once

#include "kernels/wgmma/store/bias.cuh"

namespace tcmm::wgmma {

/// A bias and an activation, into half precision, for a packed weight. Its layout gives a thread
/// two adjacent columns, and so gives a warp whole sectors, which need no staging.
template <class C>
class TileStore<Store::Paired, C> {
 public:
  TCMM_DEVICE TileStore(const Params& params, Staging /*staging*/)
      : params_(params), output_(params.gemm.output) {}

  TCMM_DEVICE void prepare(const Position& at) {
    if (params_.has_bias) fetch_bias(output_, at.batch, at.col + lane_index() / 4 * 2, 1, bias_);
  }

  TCMM_DEVICE void store(typename C::Accumulators& accum, const Position& at) {
    float (&values)[C::kTileM / 2] = accum[0];
    if (params_.has_bias) {
      const Dtype dtype = output_.epilogue.addend.dtype;
      const float bias[] = {widen_bias(bias_[0], dtype), widen_bias(bias_[1], dtype)};
#pragma unroll
      for (int i = 0; i < C::kTileM / 2; ++i) values[i] += bias[i / 2 % 2];
    }
    if (C::kMayActivate) activate(output_.epilogue.activation, values);
    C::store_path(params_) == StorePath::Tma ? write<true>(values, at) : write<false>(values, at);
  }

  TCMM_DEVICE void drain() const {}

 private:
  template <bool kAligned>
  TCMM_DEVICE void write(const float* values, const Position& at) const {
    const Matrix& matrix = output_.matrix;
    const int lane = lane_index_here();
    const int col = at.col + lane / 4 * 2;
    const int first_row = at.row + lane % 4 * 2;
    const int rows = col < output_.n ? output_.m - first_row : 0;
    uint16_t* target = elements<uint16_t>(matrix) + first_row * matrix.row_stride + col;
#pragma unroll
    for (int i = 0; i < C::kTileM / 4; ++i) {
      const int first = i / 2 * 4 + i % 2;
      const uint32_t pair = pack(matrix.dtype == Dtype::BF16, values[first], values[first + 2]);
      const bool inside = i / 2 * 8 + i % 2 < rows;
      if constexpr (kAligned) {
        store_if(inside, target, pair);
      } else {
        store_if(inside, target, static_cast<uint16_t>(pair));
        store_if(inside && col + 1 < output_.n, target + 1, static_cast<uint16_t>(pair >> 16));
      }
      step_by(target, (i % 2 == 0 ? 1 : 7) * matrix.row_stride);
    }
  }

  const Params& params_;
  const Output& output_;
  uint32_t bias_[2] = {};
};

}  // namespace tcmm::wgmma
