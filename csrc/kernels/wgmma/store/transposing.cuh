#pragma once

#include "kernels/wgmma/store/bias.cuh"
#include "kernels/wgmma/store/transposed_lines.cuh"

namespace tcmm::wgmma {

/// alpha and a bias, for a configuration that swaps its operands. A warp holds 16 columns of all
/// the tile's rows, so the warpgroup gathers whole lines in its staging buffers, a few rows at a
/// time, and TMA writes them.
template <class C>
class TileStore<Store::Transposing, C> {
 public:
  TCMM_DEVICE TileStore(const Params& params, Staging staging)
      : params_(params),
        output_(params.gemm.output),
        warp_(staging.warp),
        buffer_(shared_address(Staging{staging.shared, warp_ / 4 * 4}.address(params))) {}

  TCMM_DEVICE void prepare(const Position& at) {
    if (params_.has_bias) fetch_bias(output_, at.batch, at.col + lane_index() / 4, 8, bias_);
    wait_for_buffers<0>();
  }

  TCMM_DEVICE void store(typename C::Accumulators& accum, const Position& at) {
    if (C::writes_floats(params_)) return store_as<float>(accum[0], at);
    const bool bfloat = (C::kLoops & kFloat16Loops) == 0 ||
                        ((C::kLoops & ~kFloat16Loops) != 0 && output_.matrix.dtype == Dtype::BF16);
    bfloat ? store_as<__nv_bfloat16>(accum[0], at) : store_as<__half>(accum[0], at);
  }

  TCMM_DEVICE void drain() const { wait_for_store_sources<0>(); }

 private:
  static constexpr int kBufferBytes = 2 * kStagingBytesPerWarp;  ///< A warpgroup has two
  static constexpr int kBoxBytes = kSwappedRowStep * kLineBytes;

  static constexpr int kBoxesPerWarp = kBufferBytes / kBoxBytes / 4;

  template <class T>
  static constexpr int kRowsPerRound = kBufferBytes / kWgmmaRows / sizeof(T);

  /// Waits until TMA has read all but the last `kPending` boxes of each warp.
  template <int kPending>
  TCMM_DEVICE void wait_for_buffers() const {
    wait_for_store_sources<kPending>();
    sync_warpgroup(warp_ / 4);
  }

  template <class T>
  TCMM_DEVICE void store_as(const float* values, const Position& at) {
    static_assert(C::kTileM % kRowsPerRound<T> == 0);
    const Epilogue& epilogue = output_.epilogue;
    const float alpha = value_of<float>(epilogue.alpha);
    // Without a bias this adds -0, which changes nothing.
    const float beta = params_.has_bias ? value_of<float>(epilogue.beta) : -1;
    const float bias[] = {widen_bias(bias_[0], epilogue.addend.dtype),
                          widen_bias(bias_[1], epilogue.addend.dtype)};
    const auto finished = [&](int i) {
      return multiply_add(beta, bias[i / 2 % 2], multiply(alpha, values[i]));
    };
#pragma unroll
    for (int row = 0; row < C::kTileM; row += kRowsPerRound<T>) {
      if (row >= params_.tile_rows) continue;
      const int round = row / kRowsPerRound<T>;
      const uint32_t buffer = buffer_ + round % 2 * kBufferBytes;
      if (round >= 2) wait_for_buffers<kBoxesPerWarp>();
      write_round<T>(buffer, row, finished);
      fence_for_async_reads();
      sync_warpgroup(warp_ / 4);
      if (elect_one()) send_round<T>(buffer, row, at);
    }
  }

  template <class T, class Value>
  TCMM_DEVICE void write_round(uint32_t buffer, int first_row, Value value) const {
    const int first = first_row / 2;
    if constexpr (sizeof(T) == 2) {
      stage_transposed_lines<kRowsPerRound<T>>(buffer, warp_, [&](int i) {
        return pack<T>(value(first + 2 * i), value(first + 2 * i + 1));
      });
    } else {
      // Each half of the buffer holds 32 columns.
      const int lane = lane_index_here();
      const int row = lane % 4 * 2;
      const uint32_t place = buffer + warp_ % 4 / 2 * (kBufferBytes / 2) + row * kLineBytes +
                             ((warp_ % 2 * 4 + lane / 16) ^ row) * kChunkBytes + lane / 4 % 4 * 4;
#pragma unroll
      for (int i = 0; i < kRowsPerRound<T> / 2; ++i) {
        store_shared((place ^ i % 4 * kChunkBytes) + i % 2 * kLineBytes + i / 4 * kBoxBytes,
                     value(first + i));
      }
    }
  }

  template <class T>
  TCMM_DEVICE void send_round(uint32_t buffer, int first_row, const Position& at) const {
    constexpr int kDown = kRowsPerRound<T> / kSwappedRowStep;
    const int first_col = at.col - warp_ % 4 * 16;
#pragma unroll
    for (int box = warp_ % 4, turn = 0; turn < kBoxesPerWarp; ++turn, box += 4) {
      const int row = first_row + box % kDown * kSwappedRowStep;
      const int col = first_col + box / kDown * (kLineBytes / static_cast<int>(sizeof(T)));
      if (row < params_.tile_rows) {
        store_box(params_.output_maps[kOut], {col, at.row + row, at.batch},
                  buffer + box * kBoxBytes, params_.store_policy);
      }
    }
  }

  const Params& params_;
  const Output& output_;
  int warp_;
  uint32_t buffer_;
  uint32_t bias_[2] = {};
};

}  // namespace tcmm::wgmma
