#pragma once

#include "kernels/variant.h"
#include "kernels/wgmma/load/transposer.cuh"
#include "kernels/wgmma/math/plain.cuh"

namespace tcmm::wgmma {

/// wgmma drops the low 13 bits of each float32, which would bias a sum. So TMA rounds as it loads.
struct IssueTf32 {
  template <class C>
  static TCMM_DEVICE void run(const Params& params, StageReader<C>& stages,
                              typename C::Accumulators& accum, int k_tiles, bool continues) {
    if constexpr (C::kKMajorOnly) {
      stages.template issue_stages<MmaInput::Tf32>(accum, k_tiles, continues, continues);
    } else {
      const Transposer<C> transposer;
      const auto issue = [&](auto bits) __attribute__((always_inline)) {
        using V = Variant<bits>;
        if constexpr (V::kKMajorA || !C::kSwaps)
          stages.template issue_stages<MmaInput::Tf32>(accum, k_tiles, continues, continues, [&] {
            if constexpr (!V::kKMajorA || !V::kKMajorB)
              transposer.template run<V::kKMajorA, V::kKMajorB>(params, stages.ring());
          });
      };
      visit_bits<2>(params.variant, issue);
    }
  }
};

template <class C>
class Mainloop<Math::Tf32, C> : public PlainMainloop<C, IssueTf32> {
  using Plain = PlainMainloop<C, IssueTf32>;

 public:
  using typename Plain::Accumulators;

  TCMM_DEVICE Mainloop(const Params& params, uint32_t shared, int warpgroup_row)
      : Plain(params, shared, warpgroup_row), params_(params) {}

  /// Tensor cores truncate as they add, so a sum of one sign falls short in proportion to its
  /// length. cuBLAS keeps its sums short by splitting K where we take a small tile instead. Such a
  /// tile therefore sums K in spans, and adds those with proper rounding.
  template <class StoreHooks>
  TCMM_DEVICE void multiply(Accumulators& accum, int k_tiles, const BatchIndex& batch,
                            StoreHooks store) {
    if constexpr (C::kSumsInSpans) {
      const bool has_spans = k_tiles > kSpan && !params_.batch_invariant;
      Accumulators totals = {};
      if (has_spans) {
        // The short span goes first, which leaves the store a whole one to prepare in.
#pragma unroll 1
        for (int span = (k_tiles - 1) % kSpan + 1; k_tiles > kSpan; k_tiles -= span, span = kSpan) {
          pin_all(accum);
          this->issue(accum, span, false);
          this->complete(accum);
          add(accum, totals);
        }
        store.is_first = false;
      }
      Plain::multiply(accum, k_tiles, batch, store);
      if (has_spans) add(totals, accum);
    } else {
      Plain::multiply(accum, k_tiles, batch, store);
    }
  }

 private:
  /// In K tiles. A sum of this length falls short by about 3e-6.
  static constexpr int kSpan = 16;

  static TCMM_DEVICE void add(const Accumulators& terms, Accumulators& sums) {
#pragma unroll
    for (int i = 0; i < C::kTileN / 2; ++i) sums[0][i] += terms[0][i];
  }

  const Params& params_;
};

/// The store undoes the scales.
struct IssueScaledFp16 {
  template <class C>
  static TCMM_DEVICE void run(const Params& /*params*/, StageReader<C>& stages,
                              typename C::Accumulators& accum, int k_tiles, bool continues) {
    stages.template issue_stages<MmaInput::F16>(accum, k_tiles, continues, continues);
  }
};

template <class C>
class Mainloop<Math::ScaledFp16, C> : public PlainMainloop<C, IssueScaledFp16> {
  using PlainMainloop<C, IssueScaledFp16>::PlainMainloop;
};

}  // namespace tcmm::wgmma
