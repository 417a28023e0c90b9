#pragma once

#include "device/epilogue.cuh"
#include "device/pieces.cuh"
#include "kernels/wgmma/params.h"

// The fp32 modes undo their scaling, and find the elements that need repair: those that are not
// finite, whose fp32 sum might have overflowed, or where bits lost from tiny inputs could exceed
// the rounding error. These tests depend only on the element's own row and column.
namespace tcmm::wgmma {

/// How a row of A or a column of B was scaled, and how much it may have lost.
struct alignas(16) RowScaling {
  float largest;
  float scaled_largest;
  float loss_per_unit;  ///< Times the other operand's `scaled_largest`, it bounds the loss
  int unshift;
  float most_loss;  ///< Bounds the loss of the other operand, however many tiny elements that has
};

/// The shift may be outside float32's exponents, so it is applied in two halves.
TCMM_DEVICE float shifted(float value, int shift) {
  return multiply(multiply(value, power_of_two(shift >> 1)), power_of_two(shift - (shift >> 1)));
}

/// Whether a scaled sum is finite, and so is every partial sum in plain fp32.
TCMM_DEVICE bool is_in_range(float sum, const RowScaling& row, const RowScaling& column,
                             float safe_term) {
  return fabsf(sum) <= FLT_MAX && row.largest * column.largest <= safe_term;
}

/// The loss if each tiny element of `lossy` met the largest element of `other`.
TCMM_DEVICE float rough_loss(const RowScaling& lossy, const RowScaling& other) {
  return multiply(lossy.loss_per_unit, other.scaled_largest);
}

/// A quick test that clears nearly every element of ordinary data.
TCMM_DEVICE bool is_plainly_right(float sum, const RowScaling& row, const RowScaling& column,
                                  float safe_term) {
  return fabsf(sum) >= rough_loss(row, column) + rough_loss(column, row) &&
         is_in_range(sum, row, column, safe_term);
}

/// The full test, which clears all that the quick one does.
template <Math kMath>
TCMM_DEVICE bool is_right(float sum, const RowScaling& row, const RowScaling& column,
                          float safe_term) {
  // The sum is then NaN too, as it would be in fp32.
  if (isnan(row.largest) || isnan(column.largest)) return true;
  const float loss = fminf(rough_loss(row, column), column.most_loss) +
                     fminf(rough_loss(column, row), row.most_loss);
  const bool is_lossless = -max(row.unshift, column.unshift) >= Pieces<kMath>::kLosslessShift;
  return (is_lossless || fabsf(sum) >= loss) && is_in_range(sum, row, column, safe_term);
}

/// A warp's strip in the record. A lane has a column, and a bit for each of its rows.
class StripRecord {
 public:
  TCMM_DEVICE StripRecord(const Doubts& doubts, const Batch& batch, const Position& at)
      : doubts_(doubts), bit_(Doubts::strip_bit(at.row, at.col)) {
    constexpr uint32_t kSide = Doubts::kTileSide;
    const auto matrix = static_cast<uint32_t>(
        at.batch[0] + batch.extent[0] * (at.batch[1] + batch.extent[1] * at.batch[2]));
    tile_ =
        (matrix * doubts.down.value() + at.row / kSide) * doubts.across.value() + at.col / kSide;
    rows_ = &doubts.masks[tile_][at.row % kSide / Doubts::kStripRows][at.col % kSide];
  }

  /// The whole warp calls this, once at most.
  TCMM_DEVICE void add(uint32_t rows) const {
    *rows_ = rows;
    const uint32_t count = __reduce_add_sync(kAllLanes, __popc(rows));
    if (lane_index() != 0) return;
    auto* summary = reinterpret_cast<unsigned long long*>(&doubts_.summaries[tile_]);
    const auto before =
        static_cast<uint32_t>(atomicAdd(summary, uint64_t{count} << 32 | bit_) >> 32);
    if (before >= Doubts::kFewInTile) return;
    atomicAdd(&doubts_.counters->effort, min(count, Doubts::kFewInTile - before));
    if (before == 0) doubts_.list[atomicAdd(&doubts_.counters->listed, 1)] = tile_;
  }

  /// Clears all but `rows`, and returns the rows that it cleared.
  TCMM_DEVICE uint32_t keep_only(uint32_t rows) const {
    if ((doubts_.summaries[tile_].strips & bit_) == 0) return 0;
    const uint32_t before = *rows_;
    *rows_ = before & rows;
    return before & ~rows;
  }

 private:
  const Doubts& doubts_;
  uint32_t bit_;
  uint32_t tile_;
  uint16_t* rows_;
};

/// The Correction of the fp32 modes.
template <Math kMath>
struct Unscale {
  using Factor = RowScaling;

  static TCMM_DEVICE RowScaling of_row(const Params& params, const BatchIndex& batch, int row) {
    return scaling_of(params.a_copy, batch, row);
  }

  static TCMM_DEVICE RowScaling of_column(const Params& params, const BatchIndex& batch, int col) {
    return scaling_of(params.b_copy, batch, col);
  }

  /// Returns a bit for each row that must not be stored. The repair may need the addend that lies
  /// there, and in a retry the first attempt may have replaced it.
  static TCMM_DEVICE uint32_t apply(const Params& params, const Position& at,
                                    const RowScaling (&rows)[Doubts::kStripRows],
                                    const RowScaling& column, float (&accum)[Doubts::kStripRows]) {
    constexpr int kRows = Doubts::kStripRows;
    const Gemm& gemm = params.gemm;
    const float safe_term = __fdividef(0.5f * FLT_MAX, gemm.k);
    const bool is_retry = kMath == Math::Bf16x6 && params.condition.present();
    bool is_plain = true;
#pragma unroll
    for (int i = 0; i < kRows; ++i)
      is_plain &= is_plainly_right(accum[i], rows[i], column, safe_term);

    uint32_t doubtful = 0;
    if (!__all_sync(kAllLanes, is_plain)) [[unlikely]] {
#pragma unroll
      for (int i = 0; i < kRows; ++i)
        doubtful |= is_right<kMath>(accum[i], rows[i], column, safe_term) ? 0 : 1 << i;
      doubtful &= at.col < gemm.output.n ? (1 << min(gemm.output.m - at.row, kRows)) - 1 : 0;
      if (!is_retry && __any_sync(kAllLanes, doubtful != 0))
        StripRecord(params.doubts, gemm.batch, at).add(doubtful);
    }
#pragma unroll
    for (int i = 0; i < kRows; ++i) accum[i] = shifted(accum[i], rows[i].unshift + column.unshift);
    return is_retry ? ~StripRecord(params.doubts, gemm.batch, at).keep_only(doubtful) : doubtful;
  }

 private:
  static TCMM_DEVICE RowScaling scaling_of(const Copy& copy, const BatchIndex& batch, int row) {
    constexpr float kLossBound = Pieces<kMath>::kLossBound;
    const RowRange range = copy.ranges_of(batch)[min(row, copy.source.rows - 1)];
    const int shift = shift_for<kMath>(range.largest);
    return {.largest = range.largest,
            .scaled_largest = range.largest * power_of_two(shift),
            .loss_per_unit = range.tiny_count * kLossBound,
            .unshift = -shift,
            .most_loss = multiply(__ull2float_ru(range.total), kUnitOfTotal<kMath> * kLossBound)};
  }
};

}  // namespace tcmm::wgmma
