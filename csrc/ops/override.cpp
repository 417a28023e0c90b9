#include "ops/override.h"

#include <map>
#include <mutex>

#include "ops/aten_products.h"
#include "ops/check.h"
#include "tcmm/ops.h"

namespace tcmm::ops {
namespace {

struct Overrides {
  std::mutex mutex;
  std::map<int64_t, RequestedOptions> by_ticket;
  int64_t last_ticket = 0;
};

Overrides& overrides() {
  static Overrides state;
  return state;
}

}  // namespace

int64_t begin_override(const RequestedOptions& options) {
  Overrides& state = overrides();
  const std::scoped_lock lock(state.mutex);
  if (state.by_ticket.empty()) redirect_aten_products();
  state.by_ticket.emplace(++state.last_ticket, options);
  return state.last_ticket;
}

void end_override(int64_t ticket) {
  Overrides& state = overrides();
  const std::scoped_lock lock(state.mutex);
  state.by_ticket.erase(ticket);
  if (state.by_ticket.empty()) restore_aten_products();
}

RequestedOptions active_override() {
  Overrides& state = overrides();
  const std::scoped_lock lock(state.mutex);
  RequestedOptions active;
  for (const auto& [ticket, options] : state.by_ticket) active = options.over(active);
  return active;
}

}  // namespace tcmm::ops

tcmm::OverrideGuard::OverrideGuard(const CallOptions& options)
    : ticket_(ops::begin_override(ops::parse_options(options))) {}

tcmm::OverrideGuard::~OverrideGuard() { ops::end_override(ticket_); }
