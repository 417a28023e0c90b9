#include "plan/families/rules.h"

namespace tcmm {

const FamilyRules& rules_of(Family family) {
  switch (family) {
    case Family::Cublas: return cublas_rules();
    case Family::Stream: return stream_rules();
    case Family::Tiled: return tiled_rules();
    case Family::Tiny: return tiny_rules();
    case Family::Wgmma: return wgmma_rules();
    case Family::Wmma: return wmma_rules();
  }
  __builtin_unreachable();
}

}  // namespace tcmm
