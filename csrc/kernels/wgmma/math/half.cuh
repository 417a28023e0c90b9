#pragma once

#include "kernels/variant.h"
#include "kernels/wgmma/math/plain.cuh"

namespace tcmm::wgmma {

/// fp16 and bf16, in any layout.
struct IssueHalves {
  template <class C>
  static TCMM_DEVICE void run(const Params& params, StageReader<C>& stages,
                              typename C::Accumulators& accum, int k_tiles, bool continues) {
    // With a loop for each height, a swapped tile's lambda is past nvcc's limit for inlining.
    const auto issue = [&](auto bits) __attribute__((always_inline)) {
      using V = Variant<bits>;
      if constexpr (V::kKMajorA || !C::kSwaps)
        stages.template issue_stages<V::kBfloat ? MmaInput::BF16 : MmaInput::F16, V::kKMajorA,
                                     V::kKMajorB>(accum, k_tiles, continues, continues);
    };
    visit_bits<3, C::kLoops>(params.variant, issue);
  }
};

template <class C>
class Mainloop<Math::Half, C> : public PlainMainloop<C, IssueHalves> {
  using PlainMainloop<C, IssueHalves>::PlainMainloop;
};

}  // namespace tcmm::wgmma
