#include "plan/families/wgmma/bound.h"

#include <algorithm>

#include "plan/families/wgmma/geometry.h"

namespace tcmm::wgmma {

Bound bound_of(const Candidate& plain) {
  const auto& [task, choice, config, gpu, model] = plain;
  if (config.load == Load::Packed) return {};  // Their choices are few
  const Costs& costs = model.wgmma;
  const ConfigCosts& own = model.wgmma_configs[choice.config_index];
  const double general = own.general_store * std::min(1.0, product(task.n) / config.tile.n);
  const double fast =
      own.register_store * (can_defer_stores(config) ? std::min(costs.deferred_store, 1.0) : 1);
  const double store = config.has_fitted_height()       ? 0
                       : config.store == Store::General ? general
                                                        : std::min(general, fast);
  // Each block of a cluster sends at least half of its tile to the others.
  const double tiles_sent =
      product(std::min<int64_t>(task.m, config.tile.m), config.tile.n) / (128 * 128) / 2;
  return {
      plain,
      {own.start_up, own.step, own.step_alone, own.step_energy, store},
      Bound::Join{costs.cluster_start_up + tiles_sent * costs.cluster_tile, costs.cluster_rank}};
}

}  // namespace tcmm::wgmma
