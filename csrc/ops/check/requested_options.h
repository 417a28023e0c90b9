#pragma once

#include <optional>

#include "core/options.h"

namespace tcmm::ops {

/// The options that a call or an override sets, parsed.
struct RequestedOptions {
  std::optional<Precision> precision;
  std::optional<ForcedKernel> kernel;
  std::optional<bool> batch_invariant;
  bool allows_pytorch = false;  ///< By `kernel="any"`, which leaves `kernel` empty

  /// These options, with the gaps filled from `outer`.
  RequestedOptions over(const RequestedOptions& outer) const {
    return {precision ? precision : outer.precision, kernel ? kernel : outer.kernel,
            batch_invariant ? batch_invariant : outer.batch_invariant,
            allows_pytorch || outer.allows_pytorch};
  }
};

}  // namespace tcmm::ops
