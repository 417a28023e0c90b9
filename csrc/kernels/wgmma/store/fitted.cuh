#pragma once

#include "kernels/wgmma/store/bias.cuh"
#include "kernels/wgmma/store/transposed_lines.cuh"

// The stores of a grouped product's swapped tiles, whose height changes from tile to tile. Each of
// a warpgroup's two blocks of accumulators is 64 columns of the tile.
namespace tcmm::wgmma {

template <class C>
class FittedWriter {
 public:
  using Block = float[C::kTileM / 2];
  static_assert(C::kRowBlocks == 2);

  TCMM_DEVICE FittedWriter(const Params& params, Staging staging)
      : params_(params),
        warp_(staging.warp),
        buffers_(shared_address(staging.shared) + params.staging_offset +
                 warp_ / 4 * 2 * kBufferBytes) {}

  TCMM_DEVICE void fit(int height) { height_ = height; }
  TCMM_DEVICE void drain() const { wait_for_store_sources<0>(); }

 protected:
  static constexpr int kRoundRows = kFittedStagingBytesPerWarp * 4 / 2 / kLineBytes;
  static constexpr int kRoundValues = kRoundRows / 2;

  /// Calls `visit(first)` for the values of each round that the tile reaches.
  template <class Visitor>
  TCMM_DEVICE void for_each_round(Visitor visit) const {
    static_assert(C::kTileM % kRoundRows == 0);
#pragma unroll
    for (int row = 0; row < C::kTileM; row += kRoundRows) {
      if (row < height_) visit(row / 2);
    }
  }

  /// `at` is this warp's corner. Each warp sends one box of a round, or none.
  TCMM_DEVICE void write(OutputMap target, const Block& values, Position at) {
    const bool bfloat = params_.gemm.output.matrix.dtype == Dtype::BF16;
    const int share = warp_ % 4 * kFittedRowStep;
    for_each_round([&](int first) {
      const uint32_t buffer = buffers_ + next_buffer_ * kBufferBytes;
      next_buffer_ ^= 1;
      wait_for_store_sources<1>();
      sync_warpgroup(warp_ / 4);
      stage_transposed_lines<kRoundRows>(buffer, warp_, [&](int i) {
        return pack(bfloat, values[first + 2 * i], values[first + 2 * i + 1]);
      });
      fence_for_async_reads();
      sync_warpgroup(warp_ / 4);
      if (!elect_one()) return;
      const int row = 2 * first + share;
      // The wait above counts groups, so every round must make one.
      if (share >= kRoundRows || row >= height_) return commit_no_store();
      store_box(params_.output_maps[target], {at.col - warp_ % 4 * 16, at.row + row, at.batch},
                buffer + share * kLineBytes, params_.store_policy);
    });
  }

  const Params& params_;

 private:
  static constexpr int kBufferBytes = kRoundRows * kLineBytes;

  int warp_;
  uint32_t buffers_;
  uint32_t next_buffer_ = 0;
  int height_ = 0;
};

/// Adds a bias.
template <class C>
class TileStore<Store::Fitted, C> : public FittedWriter<C> {
 public:
  using FittedWriter<C>::FittedWriter;

  TCMM_DEVICE void prepare(const Position& at) {
    if (!this->params_.has_bias) return;
#pragma unroll
    for (int block = 0; block < C::kRowBlocks; ++block) {
      fetch_bias(this->params_.gemm.output, at.batch,
                 at.col + block * kWgmmaRows + lane_index_here() / 4, 8, bias_[block]);
    }
  }

  TCMM_DEVICE void store(typename C::Accumulators& accum, Position at) {
    const Dtype dtype = this->params_.gemm.output.epilogue.addend.dtype;
#pragma unroll
    for (int block = 0; block < C::kRowBlocks; ++block, at.col += kWgmmaRows) {
      if (this->params_.has_bias) {
        const float bias[] = {widen_bias(bias_[block][0], dtype),
                              widen_bias(bias_[block][1], dtype)};
#pragma unroll
        for (int i = 0; i < C::kTileM / 2; ++i) accum[block][i] += bias[i / 2 % 2];
      }
      this->write(kOut, accum[block], at);
    }
  }

 private:
  uint32_t bias_[C::kRowBlocks][2] = {};
};

/// activation(gate) * up. The first block is the gate and the second `up`.
template <class C>
class TileStore<Store::FittedGating, C> : public FittedWriter<C> {
 public:
  using FittedWriter<C>::FittedWriter;

  TCMM_DEVICE void prepare(const Position& /*at*/) const {}

  TCMM_DEVICE void store(typename C::Accumulators& accum, const Position& at) {
    if (this->params_.keeps_up_product) {
      this->write(kPreactivation, accum[0], at);
      this->write(kUpProduct, accum[1], at);
    }
    visit_activation(this->params_.gemm.output.epilogue.activation, [&]<class Function>(Function) {
      this->for_each_round([&](int first) {
#pragma unroll
        for (int i = first; i < first + FittedWriter<C>::kRoundValues; ++i)
          accum[0][i] = multiply(Function::value(accum[0][i]), accum[1][i]);
      });
    });
    this->write(kOut, accum[0], at);
  }
};

}  // namespace tcmm::wgmma
