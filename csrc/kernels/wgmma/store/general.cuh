#pragma once

#include "device/epilogue.cuh"
#include "kernels/wgmma/traits.cuh"

namespace tcmm::wgmma {

/// Takes any epilogue, dtype and strides. `at` is the first row of this warp.
template <class C>
TCMM_DEVICE void store_by_strips(const typename C::Accumulators& accum, const Params& params,
                                 void* staging, const Position& at) {
  using Accum = typename C::Accum;
  // Narrower strips need fewer registers, of which the largest tiles leave few.
  constexpr int kWidth = C::kRowBlocks * C::kTileN > 256 ? 8 : std::min(C::kTileN, kWarpSize);
  constexpr int kPitch = sizeof(Accum) == 4 ? kWidth + 8 : kWidth;
  constexpr int kAcross = C::kTileN / kWidth;
  struct alignas(2 * sizeof(Accum)) Pair {
    Accum first, second;
  };
  const Output& output = params.gemm.output;
  using Correction = typename MainloopOf<C>::Correction;
  using Factor = typename Correction::Factor;
  constexpr bool kCorrects = !std::is_same_v<Correction, NoCorrection>;
  struct Staged {
    Strip<Accum, 16, kWidth, kPitch> strip;
    Factor rows[16];
  };
  Staged& staged = *static_cast<Staged*>(staging);
  auto& strip = staged.strip;
  static_assert((kCorrects ? sizeof(staged) : sizeof(strip)) <= kStagingBytesPerWarp);

  // A column's factor is fetched one strip before it is needed.
  [[maybe_unused]] Factor next_column{};
  if constexpr (kCorrects) {
    next_column = Correction::of_column(params, at.batch, at.col + lane_index());
    __syncwarp();
    if (lane_index() < 16)
      staged.rows[lane_index()] = Correction::of_row(params, at.batch, at.row + lane_index());
  }

#pragma unroll 1
  for (int index = 0; index < C::kRowBlocks * kAcross; ++index) {
    const Position corner{at.batch, at.row + index / kAcross * kWgmmaRows,
                          at.col + index % kAcross * kWidth, at.split};
    if (corner.row >= output.m || corner.col >= output.n) continue;
    visit_index<C::kRowBlocks * kAcross>(index, [&](auto fixed) {
      const Accum* values = &accum[fixed / kAcross][fixed % kAcross * kWidth / 2];
#pragma unroll
      for (int i = 0; i < kWidth / 4; ++i) {
        Accum& place = strip.values[lane_index() / 4 + i % 2 * 8][lane_index() % 4 * 2 + i / 2 * 8];
        reinterpret_cast<Pair&>(place) = {values[2 * i], values[2 * i + 1]};
      }
    });
    strip.drain(corner, [&](const Position& mine, auto& column) {
      uint32_t skipped = 0;
      if constexpr (kCorrects) {
        static_assert(kWidth == Doubts::kStripColumns);
        const Factor factor = next_column;
        next_column = Correction::of_column(params, at.batch, mine.col + kWidth);
        skipped = Correction::apply(params, mine, staged.rows, factor, column);
      }
      finish_column(output, mine, column, skipped);
    });
  }
}

template <class C>
class TileStore<Store::General, C> {
 public:
  TCMM_DEVICE TileStore(const Params& params, Staging staging)
      : params_(params), staging_(staging) {}

  TCMM_DEVICE void prepare(const Position& /*at*/) {}
  TCMM_DEVICE void store(const typename C::Accumulators& accum, const Position& at) {
    store_by_strips<C>(accum, params_, staging_.address(params_), at);
  }
  TCMM_DEVICE void drain() {}

 private:
  const Params& params_;
  Staging staging_;
};

}  // namespace tcmm::wgmma
