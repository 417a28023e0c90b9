#pragma once

#include "kernels/wgmma/load/span_scales.cuh"

namespace tcmm::wgmma {

/// Adds a span's sums, times its scales, to a warp's float32 totals.
template <class C, Scaling kScaling>
class Promotion {
 public:
  /// Whether `add` reads the stage too, which must then not have been released.
  static constexpr bool kReadsLate = kScaling == Scaling::Lines && C::kTileN > 64;

  /// Reads the scales of the span whose last stage is `stage`.
  TCMM_DEVICE void read(const Params& params, const Ring& ring, Ring::Ticket stage) {
    if constexpr (kScaling != Scaling::AfterSum) {
      const Slot slot(params, ring, stage);
      const int row = threadIdx.x / kWarpSize * 16 + lane_index() / 4;
#pragma unroll
      for (int i = 0; i < 2; ++i) rows_[i] = load_shared_float(slot.row(row + 8 * i));
      if (kScaling == Scaling::Blocks) block_ = load_shared_float(slot.block);
      columns_ = slot.column(0) + lane_index() % 4 * kChunkBytes;
#pragma unroll
      for (int i = 0; kScaling == Scaling::Lines && i < kChunksAhead; ++i) read_columns(i);
    }
  }

  template <class Sum, int kCount>
  TCMM_DEVICE void add(const Sum (&sums)[kCount], float (&totals)[kCount]) {
#pragma unroll
    for (int group = 0; group < kCount / 8; ++group) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const float sum = widen(sums[8 * group + i]);
        const float of_row = rows_[i / 2 % 2];
        float& total = totals[8 * group + i];
        if constexpr (kScaling == Scaling::AfterSum) {
          total += sum;
        } else {
          // One scale may be huge where the other is tiny, so the sum takes them together.
          const float of_column =
              kScaling == Scaling::Blocks
                  ? block_
                  : __uint_as_float(chunks_[group % kChunksAhead][i / 4 * 2 + i % 2]);
          total = multiply_add(sum, multiply(of_row, of_column), total);
        }
      }
      if (kScaling == Scaling::Lines && group + kChunksAhead < kCount / 8)
        read_columns(group + kChunksAhead);
    }
    // Or the compiler may put these additions after the wgmma that overwrites the sums.
    pin(totals);
  }

 private:
  using Slot = ScaleSlot<C>;

  /// wgmma keeps shared memory busy, so the columns' scales are read well before their use. A
  /// wide tile has few registers for that.
  static constexpr int kChunksAhead = C::kTileN <= 64 ? C::kTileN / 16 : C::kTileN / 64;

  TCMM_DEVICE void read_columns(int group) {
    load_shared_chunk(columns_ + group * 4 * kChunkBytes, chunks_[group % kChunksAhead]);
  }

  static TCMM_DEVICE float widen(float sum) { return sum; }
  static TCMM_DEVICE float widen(uint32_t sum) { return static_cast<float>(static_cast<int>(sum)); }

  float rows_[2] = {};
  float block_ = 0;
  uint32_t columns_ = 0;
  uint32_t chunks_[kChunksAhead][4] = {};
};

}  // namespace tcmm::wgmma
