#include "ops/recording/recording.h"

#include <atomic>
#include <mutex>
#include <utility>

#include "ops/override/aten_products.h"
#include "ops/override/pause.h"
#include "ops/recording/json.h"

namespace tcmm::ops {
namespace {

struct Recordings {
  std::mutex mutex;
  std::map<int64_t, std::map<std::string, int64_t>> by_ticket;
  int64_t last_ticket = 0;
  std::atomic<bool> any = false;  ///< Lets products skip the lock when nothing is recording
};

Recordings& recordings() {
  static Recordings state;
  return state;
}

void count_product(const std::string& json) {
  Recordings& state = recordings();
  const std::scoped_lock lock(state.mutex);
  for (auto& [ticket, counts] : state.by_ticket) ++counts[json];
}

}  // namespace

int64_t begin_recording() {
  Recordings& state = recordings();
  const std::scoped_lock lock(state.mutex);
  hold_aten_redirection();
  state.by_ticket.try_emplace(++state.last_ticket);
  state.any = true;
  return state.last_ticket;
}

void end_recording(int64_t ticket) {
  Recordings& state = recordings();
  const std::scoped_lock lock(state.mutex);
  if (state.by_ticket.erase(ticket) > 0) release_aten_redirection();
  state.any = !state.by_ticket.empty();
}

std::map<std::string, int64_t> take_recorded(int64_t ticket) {
  Recordings& state = recordings();
  const std::scoped_lock lock(state.mutex);
  return std::exchange(state.by_ticket.at(ticket), {});
}

bool is_recording() { return recordings().any && !paused().recordings; }

void record_direct_call(const Call& call, const Checked& checked, const Outputs& outputs,
                        const Outcome& outcome) {
  Call typed = call;
  typed.out_dtype = checked.out_dtype;
  // A direct call writes to a caller's tensor only when that tensor is also its addend.
  const bool in_place = outputs.out.is_same(call.addend);
  const Outputs given{in_place ? outputs.out : Tensor(), outputs.preactivation};
  count_product(product_json("tcmm", typed, given, checked.options, outcome));
}

void record_aten_call(std::string_view name, const Call& call, const Tensor& out,
                      const Outcome& outcome) {
  count_product(product_json(name, call, {out}, {}, outcome));
}

}  // namespace tcmm::ops
