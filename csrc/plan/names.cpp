#include "plan/names.h"

#include <algorithm>
#include <array>
#include <span>
#include <string>

#include "core/enumerators.h"
#include "core/error.h"
#include "plan/configs.h"

namespace tcmm {
namespace {

/// Configurations that only earlier releases had. A program that names one gets its family.
constexpr std::array<std::string_view, 2> kRetiredConfigs{"wgmma_128x96", "wgmma_128x192"};

template <class Enum>
Enum parse(std::string_view option, std::string_view name, std::span<const Enum> allowed) {
  for (const Enum value : allowed) {
    if (name_of(value) == name) return value;
  }
  std::string list;
  for (const Enum value : allowed) list += concat(list.empty() ? "'" : ", '", name_of(value), "'");
  refuse("unknown ", option, " '", name, "'; expected one of ", list);
}

}  // namespace

Precision parse_precision(std::string_view name) {
  return parse<Precision>("precision", name, kEnumerators<Precision>);
}

Activation parse_activation(std::string_view name) {
  return parse<Activation>("activation", name, std::span(kEnumerators<Activation>).subspan(1));
}

WeightFormat parse_weight_format(std::string_view name) {
  return parse<WeightFormat>("format", name, std::span(kEnumerators<WeightFormat>).subspan(1));
}

ForcedKernel parse_kernel(std::string_view name) {
  for (int index = 0; index < kConfigCount; ++index) {
    const Config& config = kConfigs[index];
    if (config.name == name) return {config.family, index};
    if (config.load != Load::Tma || !name.starts_with(config.name)) continue;
    for (const Multicast multicast : kMulticasts) {
      const ForcedKernel kernel{config.family, index, multicast};
      if (name == name_of(kernel)) return kernel;
    }
  }
  if (std::ranges::find(kRetiredConfigs, name.substr(0, name.find('@'))) != kRetiredConfigs.end())
    name = name.substr(0, name.find('_'));
  return {parse<Family>("kernel", name, kEnumerators<Family>), std::nullopt};
}

std::string name_of(const ForcedKernel& kernel) {
  if (!kernel.config_index) return std::string(name_of(kernel.family));
  const std::string_view name = kConfigs[*kernel.config_index].name;
  if (!kernel.multicast) return std::string(name);
  return concat(name, "@", kernel.multicast->m, "x", kernel.multicast->n);
}

}  // namespace tcmm
