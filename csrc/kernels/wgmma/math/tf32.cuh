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
  using PlainMainloop<C, IssueTf32>::PlainMainloop;
};

/// The store undoes the scales.
struct IssueScaled {
  template <class C>
  static TCMM_DEVICE void run(const Params& /*params*/, StageReader<C>& stages,
                              typename C::Accumulators& accum, int k_tiles, bool continues) {
    stages.template issue_stages<MmaInput::F16>(accum, k_tiles, continues, continues);
  }
};

template <class C>
class Mainloop<Math::ScaledFp16, C> : public PlainMainloop<C, IssueScaled> {
  using PlainMainloop<C, IssueScaled>::PlainMainloop;
};

}  // namespace tcmm::wgmma
