#pragma once

#include <string_view>

#include "core/gpu.h"

namespace tcmm {

/// The facts of a card that need not be present, such as "H100", as if tcmm were built for it.
/// Throws a Refusal that lists the known names.
Gpu known_gpu(std::string_view name);

/// The cost model and the benchmark know only Hopper, and only with its wgmma code.
constexpr bool was_timed(const Gpu& gpu) { return gpu.has_hopper_code; }

}  // namespace tcmm
