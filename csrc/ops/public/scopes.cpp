// The operators with which Python begins, pauses and ends an override or a recording.
#include <torch/library.h>

#include <string>
#include <tuple>
#include <utility>

#include "ops/override/override.h"
#include "ops/override/pause.h"
#include "ops/recording/recording.h"

namespace tcmm::ops {
namespace {

int64_t begin_named_override(OptionalName precision, OptionalName kernel,
                             OptionalFlag batch_invariant) {
  return begin_override(parse_options({precision, kernel, batch_invariant}));
}

c10::Dict<std::string, int64_t> take_recorded_products(int64_t ticket) {
  c10::Dict<std::string, int64_t> counts;
  for (const auto& [product, count] : take_recorded(ticket)) counts.insert(product, count);
  return counts;
}

/// Sets what this thread has paused, and returns what it was.
std::tuple<bool, bool> set_paused(bool overrides, bool recordings) {
  const Paused before = std::exchange(paused(), {overrides, recordings});
  return {before.overrides, before.recordings};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(tcmm, library) {
  library.def("_begin_override(str? precision, str? kernel, bool? batch_invariant) -> int",
              &begin_named_override);
  library.def("_end_override(int ticket) -> ()", &end_override);
  // TorchScript would take an operator with no inputs for a constant.
  library.def(
      torch::schema("_override_is_invariant() -> bool", c10::AliasAnalysisKind::CONSERVATIVE),
      &override_is_invariant);
  library.def("_begin_recording() -> int", &begin_recording);
  library.def("_take_recorded(int ticket) -> Dict(str, int)", &take_recorded_products);
  library.def("_end_recording(int ticket) -> ()", &end_recording);
  library.def("_set_paused(bool overrides, bool recordings) -> (bool, bool)", &set_paused);
}

}  // namespace tcmm::ops
