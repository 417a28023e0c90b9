#pragma once

#include <cfloat>
#include <cmath>

#include "kernels/wgmma/store/activation_store.cuh"

namespace tcmm::wgmma {

/// The epilogue of core/exponentials.h. It can add a bias, and keep the logits.
template <class C>
class TileStore<Store::Exponential, C> {
 public:
  TCMM_DEVICE TileStore(const Params& params, Staging staging)
      : output_(params.gemm.output), arrays_(params.exponentials), fast_(params, staging) {}

  TCMM_DEVICE void prepare(const Position& at) { fast_.fetch_bias(at); }

  TCMM_DEVICE void store(typename C::Accumulators& accum, const Position& at) {
    if (at.row >= output_.m || at.col >= output_.n) return;
    fast_.add_bias(accum);
    fast_.for_each_row_block(accum, at, [&](float* logits, const Box& origin) {
      const int lane = lane_index_here();
      const int upper = origin.outer + lane / kLanesPerRow;
      Exponentials::Row rows[2];
#pragma unroll
      for (int i = 0; i < 2; ++i) rows[i] = arrays_.rows[min(upper + 8 * i, output_.m - 1)];
      if (output_.epilogue.preactivation.present()) fast_.keep(kPreactivation, logits, origin);

      mask(logits, rows, origin.inner, lane);
      Exponentials::TileSum sums[2] = {{shift_of<0>(logits, rows[0])},
                                       {shift_of<1>(logits, rows[1])}};
      write_exponentials(logits, sums, origin);
      const int64_t first = int64_t{output_.m} * (origin.inner / C::kTileN);
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        sums[i].sum = sum_over_lanes<kLanesPerRow>(sums[i].sum);
        if (lane % kLanesPerRow == 0 && upper + 8 * i < output_.m)
          arrays_.tile_sums[first + upper + 8 * i] = sums[i];
      }
    });
  }

  TCMM_DEVICE void drain() { fast_.drain(); }

 private:
  using Fast = ActivationStore<C>;
  static_assert(C::kTileN == Exponentials::kTileColumns);
  static constexpr int kLanesPerRow = 4;

  /// Which of a lane's two rows holds a value, and its column, counted from the lane's first.
  static constexpr int row_of(int value) { return value / 2 % 2; }
  static constexpr int column_of(int value) { return value / 4 * 8 + value % 2; }

  /// Most tiles have no logit to leave out.
  TCMM_DEVICE void mask(float* logits, const Exponentials::Row (&rows)[2], int tile_column,
                        int lane) const {
    const auto is_inside = [&](int col) {
      return static_cast<unsigned>(col - tile_column) < C::kTileN;
    };
    if (!__any_sync(kAllLanes, is_inside(output_.n) || is_inside(rows[0].skipped) ||
                                   is_inside(rows[1].skipped)))
      return;
    const int first = tile_column + lane % kLanesPerRow * 2;
    const int end = output_.n - first;
    const int skipped[2] = {rows[0].skipped - first, rows[1].skipped - first};
#pragma unroll
    for (int i = 0; i < Fast::kValues; ++i) {
      if (column_of(i) >= end || column_of(i) == skipped[row_of(i)]) logits[i] = -INFINITY;
    }
  }

  template <int kRow>
  static TCMM_DEVICE float shift_of(const float* logits, const Exponentials::Row& row) {
    // Two chains, so that each comparison need not wait for the last.
    float peaks[2] = {-INFINITY, -INFINITY};
#pragma unroll
    for (int i = 0; i < Fast::kValues; ++i) {
      if (row_of(i) == kRow) peaks[i % 2] = fmaxf(peaks[i % 2], logits[i]);
    }
    const float peak = max_over_lanes<kLanesPerRow>(fmaxf(peaks[0], peaks[1]));
    const float shift = fmaxf(row.shift, -FLT_MAX);  // So that a logit of -Inf gives 0 and not NaN
    return peak - shift > Exponentials::kLargestExponent ? peak : shift;
  }

  TCMM_DEVICE void write_exponentials(float* logits, Exponentials::TileSum (&sums)[2],
                                      const Box& origin) {
#pragma unroll
    for (int box = 0; box < Fast::kBoxes; ++box) {
      float* values = logits + box * Fast::kValuesPerBox;
      typename Fast::Pairs pairs;
#pragma unroll
      for (int i = 0; i < Fast::kValuesPerBox; i += 2) {
        Exponentials::TileSum& row = sums[row_of(i)];
        const float left = exp_approx(values[i] - row.shift);
        const float right = exp_approx(values[i + 1] - row.shift);
        row.sum += left + right;
        pairs[i / 2] = pack<__nv_bfloat16>(left, right);
      }
      fast_.write_by_tma(kOut, origin, box, pairs);
    }
  }

  const Output& output_;
  const Exponentials& arrays_;
  Fast fast_;
};

}  // namespace tcmm::wgmma
