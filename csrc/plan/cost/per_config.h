#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

#include "plan/configs.h"

namespace tcmm {

/// Costs for each dense configuration that `kAccepts`. Those configurations must be adjacent in
/// `kConfigs`.
template <class Costs, bool (*kAccepts)(const Config&)>
struct PerConfig {
  static constexpr auto kHas = [](const Config& config) {
    return !config.grouped && kAccepts(config);
  };
  static constexpr auto kFirst = std::ranges::find_if(kConfigs, kHas) - kConfigs.begin();
  static constexpr size_t kCount = std::ranges::count_if(kConfigs, kHas);

  struct Entry {
    std::string_view config;
    Costs costs;
  };

  Entry entries[kCount];

  constexpr const Costs& operator[](int config_index) const {
    return entries[config_index - kFirst].costs;
  }

  constexpr bool follows_the_table() const {
    const auto configs = std::span(kConfigs).subspan(kFirst, kCount);
    return std::ranges::all_of(configs, kHas) &&
           std::ranges::equal(entries, configs, {}, &Entry::config, &Config::name);
  }
};

}  // namespace tcmm
