#pragma once

#include <string>
#include <string_view>

#include "core/activation.h"
#include "core/options.h"
#include "core/packed.h"

// The spellings of option values. Each parser throws a Refusal that lists what is allowed.
namespace tcmm {

Precision parse_precision(std::string_view name);
WeightFormat parse_weight_format(std::string_view name);
Activation parse_activation(std::string_view name);

/// Takes a family ("wgmma") or, for tests and tuning, a configuration ("wgmma_128x256").
ForcedKernel parse_kernel(std::string_view name);

std::string name_of(const ForcedKernel& kernel);

}  // namespace tcmm
