#pragma once

#include "kernels/wgmma/math/line_scales.cuh"
#include "kernels/wgmma/math/plain.cuh"
#include "kernels/wgmma/math/span_loops.cuh"

// Products of 8-bit codes with scales. core/scales.h has the terms.
namespace tcmm::wgmma {

/// Calls `visit` with the instruction for a pair of fp8 operands.
template <class Visitor>
TCMM_DEVICE void visit_fp8_input(const Scales& scales, Visitor visit) {
  const int bits = 2 * (scales.a.code == Code::E5M2) + (scales.b.code == Code::E5M2);
  visit_bits<2>(bits, [&](auto fixed) __attribute__((always_inline)) {
    using enum MmaInput;
    constexpr MmaInput kInputs[] = {E4M3, E4M3ByE5M2, E5M2ByE4M3, E5M2};
    visit(std::integral_constant<MmaInput, kInputs[fixed]>{});
  });
}

/// Picks the loop for a call's formats and scales, and applies those that can wait for the end.
template <class C>
class Mainloop<Math::Fp8, C> {
 public:
  using Accumulators = typename C::Accumulators;
  using Correction = NoCorrection;

  TCMM_DEVICE Mainloop(const Params& params, uint32_t shared, int warpgroup_row)
      : params_(params), stages_(params, shared, warpgroup_row) {}

  template <class Sweep>
  static TCMM_DEVICE void for_each_sweep(const Params& /*params*/, const Sweep& sweep) {
    sweep(0, 0);
  }

  template <class StoreHooks>
  TCMM_DEVICE void multiply(Accumulators& totals, int k_tiles, const BatchIndex& /*batch*/,
                            StoreHooks store) {
    store.prepare();
    const Scaling scaling = params_.scales.scaling;
    if constexpr (kAfterSum) {
      if (!(kBlocks || kLines) || scaling == Scaling::AfterSum)
        return sum_and_scale(totals, k_tiles, store);
    }
    if constexpr (kBlocks) {
      if (!kLines || scaling == Scaling::Blocks)
        return sum<Scaling::Blocks>(totals[0], k_tiles, store);
    }
    if constexpr (kLines) sum<Scaling::Lines>(totals[0], k_tiles, store);
  }

  /// For a kernel that defers its stores. `meanwhile` runs once the tensor cores have started on
  /// this tile, while `totals` still holds the last one. It returns where this one lies.
  template <class Callback>
  TCMM_DEVICE void multiply_around(Accumulators& totals, Callback meanwhile) {
    constexpr Scaling kScaling = kAfterSum ? Scaling::AfterSum
                                 : kBlocks ? Scaling::Blocks
                                           : Scaling::Lines;
    SpanLoop<C, MmaInput::E4M3, kScaling>(params_, stages_, totals[0])
        .template run_around<kLines>(ceil_div(params_.gemm.k, C::kTileK), [&] {
          const Position at = meanwhile();
          if constexpr (kAfterSum) line_scales_.fetch(params_, at);
          clear(totals[0]);
        });
  }

  /// Completes the totals of `multiply_around`.
  TCMM_DEVICE void scale(Accumulators& totals) const {
    if constexpr (kAfterSum) line_scales_.apply(params_, totals);
  }

 private:
  using Totals = float[C::kTileN / 2];

  /// Only precision="fp8" has an activation, and it always casts to e4m3 with Scaling::Lines.
  static constexpr Features kLoops = C::kStore == Store::Linear ? C::kLoops : loop(kCastLoop);
  static constexpr bool kAfterSum = kLoops & loop(kAfterSumLoop);
  static constexpr bool kBlocks = (kLoops & loop(kBlocksLoop)) && !C::kHasOneAccumulatorSet;
  static constexpr bool kLines = (kLoops & loop(kCastLoop)) && !C::kHasOneAccumulatorSet;
  static constexpr bool kTakesE5m2 = kLoops & loop(kE5m2Loop);
  static constexpr bool kTakesAnyCodes = kLoops & loop(kOtherCodesLoop);

  static TCMM_DEVICE void clear(Totals& totals) {
#pragma unroll
    for (int i = 0; i < C::kTileN / 2; ++i) totals[i] = 0;
  }

  template <class StoreHooks>
  TCMM_DEVICE void sum_and_scale(Accumulators& totals, int k_tiles, StoreHooks store) {
    line_scales_.fetch(params_, store.at);
    sum<Scaling::AfterSum>(totals[0], k_tiles, store);
    scale(totals);
  }

  template <Scaling kScaling, class StoreHooks>
  TCMM_DEVICE void sum(Totals& totals, int k_tiles, StoreHooks store) {
    clear(totals);
    const int span_bits = params_.scales.span_bits;
    const int end = store.k_begin + k_tiles;
    const int last_spans = max(end - kClosingTiles, 0) >> span_bits << span_bits;
    const int closing = C::has_tile_input(params_) ? max(last_spans, store.k_begin) : -1;
    // This loop runs at most twice. It is a loop so that its body is inlined only once.
#pragma unroll 1
    for (int begin = store.k_begin; begin < end;) {
      if (begin == closing) store.prefetch();
      const int stop = begin < closing ? closing : end;
      sum_spans<kScaling>(totals, begin, stop - begin);
      begin = stop;
    }
  }

  /// Only casts and exact integer sums have spans of several K tiles.
  template <Scaling kScaling>
  TCMM_DEVICE void sum_spans(Totals& totals, int begin, int count) {
    const Scales& scales = params_.scales;
    if constexpr (kScaling == Scaling::Lines) {
      if (!kTakesAnyCodes || scales.span_bits > 0)
        return SpanLoop<C, MmaInput::E4M3, kScaling>(params_, stages_, totals)
            .template run<true>(begin, count);
    }
    if constexpr (kTakesAnyCodes) {
      if (scales.a.code == Code::Int8) {
        constexpr bool kLongSpans = kScaling == Scaling::AfterSum;
        return SpanLoop<C, MmaInput::S8, kScaling>(params_, stages_, totals)
            .template run<kLongSpans>(begin, count);
      }
    }
    if constexpr (kTakesAnyCodes || (kTakesE5m2 && kScaling == Scaling::AfterSum)) {
      visit_fp8_input(scales, [&](auto input) __attribute__((always_inline)) {
        SpanLoop<C, input, kScaling>(params_, stages_, totals).template run<false>(begin, count);
      });
    } else if constexpr (kScaling != Scaling::Lines) {
      SpanLoop<C, MmaInput::E4M3, kScaling>(params_, stages_, totals)
          .template run<false>(begin, count);
    }
  }

  const Params& params_;
  StageReader<C> stages_;
  LineScales<C> line_scales_;
};

struct IssueFp8 {
  template <class C>
  static TCMM_DEVICE void run(const Params& params, StageReader<C>& stages,
                              typename C::Accumulators& accum, int k_tiles, bool continues) {
    visit_fp8_input(params.scales, [&](auto input) __attribute__((always_inline)) {
      stages.template issue_stages<input>(accum, k_tiles, continues, continues);
    });
  }
};

template <class C>
class Mainloop<Math::Fp8Fast, C> : public PlainMainloop<C, IssueFp8> {
  using Plain = PlainMainloop<C, IssueFp8>;

 public:
  TCMM_DEVICE Mainloop(const Params& params, uint32_t shared, int warpgroup_row)
      : Plain(params, shared, warpgroup_row), params_(params) {}

  template <class StoreHooks>
  TCMM_DEVICE void multiply(typename C::Accumulators& accum, int k_tiles, const BatchIndex& batch,
                            StoreHooks store) {
    LineScales<C> scales;
    scales.fetch(params_, store.at);
    Plain::multiply(accum, k_tiles, batch, store);
    scales.apply(params_, accum);
  }

 private:
  const Params& params_;
};

}  // namespace tcmm::wgmma
