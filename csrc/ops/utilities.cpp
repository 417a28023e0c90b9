// What Python needs besides products. The library links no libpython, so these are operators too.
#include <ATen/EmptyTensor.h>
#include <torch/library.h>

#include <string>
#include <tuple>
#include <vector>

#include "ops/backend.h"
#include "ops/describe.h"
#include "ops/override.h"
#include "plan/known_gpus.h"
#include "plan/report.h"

namespace tcmm::ops {
namespace {

using Sizes = std::vector<int64_t>;
using Strings = std::vector<std::string>;

template <size_t kCount>
Sizes to_sizes(const std::array<int64_t, kCount>& values) {
  return {values.begin(), values.end()};
}

/// The members of a Report, in their order.
using ReportFields = std::tuple<std::string, std::string, std::string, Sizes, Sizes, int64_t,
                                Strings, int64_t, std::string>;

ReportFields explain(const Tensor& a, const Tensor& b, OptionalName gpu, OptionalDtype out_dtype,
                     OptionalName precision, OptionalName kernel, OptionalFlag batch_invariant) {
  const Call call{
      .a = a, .b = b, .out_dtype = out_dtype, .options = {precision, kernel, batch_invariant}};
  const Checked checked = check(call);
  const Tensor out =
      at::detail::empty_symint_meta(checked.shape, checked.out_dtype, {}, {}, {}, {});
  const Description description(call.with_matrices(), checked, {call.like_matrix_result(out)});
  const c10::DeviceIndex device = a.is_cuda() ? a.get_device() : -1;

  Report plan = report(description.problem(0), gpu ? known_gpu(*gpu) : usable_gpu(device));
  plan.shape[0] *= description.problem_count();
  return {plan.kernel,          plan.config,          plan.precision,
          to_sizes(plan.shape), to_sizes(plan.tile),  plan.split_k,
          plan.copies,          plan.workspace_bytes, plan.reason};
}

int64_t configuration_count() { return std::ssize(config_summaries()); }

/// The members of a ConfigSummary, in their order.
std::tuple<std::string, std::string, std::string, Sizes, Strings> configuration(int64_t index) {
  const ConfigSummary row = config_summaries().at(index);
  Strings dtypes;
  for (const Dtype dtype : row.dtypes) dtypes.emplace_back(name_of(dtype));
  return {row.name, row.family, row.precision, to_sizes(row.tile), dtypes};
}

int64_t begin_named_override(OptionalName precision, OptionalName kernel,
                             OptionalFlag batch_invariant) {
  return begin_override(parse_options({precision, kernel, batch_invariant}));
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(tcmm, library) {
  library.def(
      "_explain(Tensor a, Tensor b, str? gpu, ScalarType? out_dtype, str? precision, str? kernel, "
      "bool? batch_invariant) -> (str, str, str, int[], int[], int, str[], int, str)",
      &explain);
  library.def("_configuration_count() -> int", &configuration_count);
  library.def("_configuration(int index) -> (str, str, str, int[], str[])", &configuration);
  library.def("_begin_override(str? precision, str? kernel, bool? batch_invariant) -> int",
              &begin_named_override);
  library.def("_end_override(int ticket) -> ()", &end_override);
}

}  // namespace tcmm::ops
