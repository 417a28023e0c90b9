#pragma once

#include "kernels/wgmma/store/bias.cuh"
#include "kernels/wgmma/store/tile_input.cuh"
#include "kernels/wgmma/store/transposed_lines.cuh"

namespace tcmm::wgmma {

/// alpha, a bias and a tile input, for a configuration that swaps its operands. A warp holds 16
/// columns of all the tile's rows, so the warpgroup gathers whole lines in its staging buffers, a
/// few rows at a time, and TMA writes them.
template <class C>
class TileStore<Store::Transposing, C> {
 public:
  TCMM_DEVICE TileStore(const Params& params, Staging staging)
      : params_(params),
        output_(params.gemm.output),
        warp_(staging.warp),
        buffer_(shared_address(Staging{staging.shared, warp_ / 4 * 4}.address(params))),
        tile_input_(params, staging) {}

  TCMM_DEVICE void prepare(const Position& at) {
    if (params_.has_bias) fetch_bias(output_, at.batch, at.col + lane_index() / 4, 8, bias_);
    wait_for_buffers<0>();
  }

  /// Other warps' stores read this warp's buffer too, so only a block's first tile may come here
  /// before `prepare`.
  TCMM_DEVICE void prefetch(const Position& at) { tile_input_.prefetch(at); }

  TCMM_DEVICE void store(typename C::Accumulators& accum, const Position& at) {
    Affine affine = alpha_and_bias();
    if (C::has_tile_input(params_)) add_tile_input(accum, cuda::std::exchange(affine, {}), at);
    if (C::writes_floats(params_)) return store_as<float>(accum[0], affine, at);
    const bool bfloat = (C::kLoops & kFloat16Loops) == 0 ||
                        ((C::kLoops & ~kFloat16Loops) != 0 && output_.matrix.dtype == Dtype::BF16);
    bfloat ? store_as<__nv_bfloat16>(accum[0], affine, at) : store_as<__half>(accum[0], affine, at);
  }

  TCMM_DEVICE void drain() const {
    static_assert(!C::kClusterSplitK && !C::kStreamK, "a tile input could still be in flight");
    wait_for_store_sources<0>();
  }

 private:
  static constexpr int kBufferBytes = 2 * kStagingBytesPerWarp;  ///< A warpgroup has two
  static constexpr int kBoxBytes = kSwappedRowStep * kLineBytes;

  static constexpr int kBoxesPerWarp = kBufferBytes / kBoxBytes / 4;

  template <class T>
  static constexpr int kRowsPerRound = kBufferBytes / kWgmmaRows / sizeof(T);

  /// Without a bias this adds -0, so by default it changes nothing.
  struct Affine {
    float alpha = 1;
    float beta = -1;
    float bias[2] = {};

    TCMM_DEVICE float operator()(const float* values, int i) const {
      return multiply_add(beta, bias[i / 2 % 2], multiply(alpha, values[i]));
    }
  };

  TCMM_DEVICE Affine alpha_and_bias() const {
    const Epilogue& epilogue = output_.epilogue;
    return {.alpha = value_of<float>(epilogue.alpha),
            .beta = params_.has_bias ? value_of<float>(epilogue.beta) : -1,
            .bias = {widen_bias(bias_[0], epilogue.addend.dtype),
                     widen_bias(bias_[1], epilogue.addend.dtype)}};
  }

  TCMM_DEVICE void add_tile_input(typename C::Accumulators& accum, const Affine& first,
                                  const Position& at) {
#pragma unroll
    for (int i = 0; i < C::kTileM / 2; ++i) accum[0][i] = first(accum[0], i);
    tile_input_.add_to(accum, at);
    // Each warp has read from its own buffer, but writes to all four.
    sync_warpgroup(warp_ / 4);
  }

  /// Waits until TMA has read all but the last `kPending` boxes of each warp.
  template <int kPending>
  TCMM_DEVICE void wait_for_buffers() const {
    wait_for_store_sources<kPending>();
    sync_warpgroup(warp_ / 4);
  }

  template <class T>
  TCMM_DEVICE void store_as(const float* values, const Affine& affine, const Position& at) {
    static_assert(C::kTileM % kRowsPerRound<T> == 0);
    const auto finished = [&](int i) { return affine(values, i); };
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
  TileInput<C> tile_input_;
  uint32_t bias_[2] = {};
};

}  // namespace tcmm::wgmma
