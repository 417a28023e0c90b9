// What Python asks the planner. The library links no libpython, so these are operators too.
#include <ATen/EmptyTensor.h>
#include <torch/library.h>

#include <string>
#include <tuple>
#include <vector>

#include "ops/autograd/derivatives.h"
#include "ops/backend/cuda.h"
#include "ops/backend/explain.h"
#include "ops/primitives/joined_product.h"
#include "ops/primitives/primitives.h"
#include "plan/known_gpus.h"
#include "plan/report/report.h"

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

/// Stand-ins for the tensors that the call would allocate.
Outputs outputs_of(const Call& call, const Checked& checked, const Tensor& given, bool keeps) {
  const auto allocate = [&](ScalarType dtype) {
    return call.like_matrix_result(
        at::detail::empty_symint_meta(checked.shape, dtype, {}, {}, {}, {}));
  };
  const bool is_used_as_it_is = given.defined() && given.sym_sizes().equals(checked.shape);
  Outputs outputs{is_used_as_it_is ? call.like_matrix_result(given) : allocate(checked.out_dtype)};
  if (keeps) {
    outputs.preactivation = allocate(call.a.scalar_type());
    if (call.up.defined()) outputs.up_product = allocate(call.a.scalar_type());
  }
  return outputs;
}

/// A device's index of -1 means the current one.
Gpu named_or_present(OptionalName name, int64_t device) {
  return name ? known_gpu(*name) : usable_gpu(static_cast<c10::DeviceIndex>(device));
}

ReportFields explain(const Tensor& a, const Tensor& b, OptionalName gpu, OptionalDtype out_dtype,
                     OptionalName precision, OptionalName kernel, OptionalFlag batch_invariant,
                     const OptionalTensor& up, const OptionalTensor& addend,
                     const OptionalTensor& residual, const OptionalTensor& out,
                     OptionalName activation, const Scalar& beta, const Scalar& alpha) {
  const Call call{.a = a,
                  .b = b,
                  .up = or_undefined(up),
                  .addend = or_undefined(addend),
                  .residual = or_undefined(residual),
                  .beta = beta,
                  .alpha = alpha,
                  .activation = activation,
                  .out_dtype = out ? out->scalar_type() : out_dtype,
                  .options = {precision, kernel, batch_invariant},
                  .names = {.addend = "bias or c"}};
  const Checked checked = check(call);
  if (out) check_placement(*out, "out", call);
  const bool keeps = slope_source(call) == SlopeSource::FromKeptOutputs;
  Report plan = explain_call(call.with_matrices(), checked,
                             outputs_of(call, checked, or_undefined(out), keeps),
                             named_or_present(gpu, a.get_device()));
  return {plan.kernel,          plan.config,          plan.precision,
          to_sizes(plan.shape), to_sizes(plan.tile),  plan.split_k,
          plan.copies,          plan.workspace_bytes, plan.reason};
}

/// Takes the arguments of `_fused`, on any device.
std::optional<double> estimate_fused(const Tensor& a, const Tensor& b, const OptionalTensor& up,
                                     const OptionalTensor& bias, const OptionalTensor& residual,
                                     OptionalName activation, bool keep, OptionalFlag wide,
                                     OptionalName precision, OptionalName kernel,
                                     OptionalFlag batch_invariant, OptionalName gpu,
                                     int64_t device) {
  const Call call =
      fused_call(a, b, up, bias, residual, activation, wide, {precision, kernel, batch_invariant});
  const Checked checked = check(call);
  return estimate_call(call.with_matrices(), checked, outputs_of(call, checked, {}, keep),
                       named_or_present(gpu, device));
}

/// Whether `_slope_product` would run these operands as one kernel.
bool fuses_slope(const Tensor& a, const Tensor& b, bool gated, OptionalName precision,
                 OptionalName kernel, OptionalFlag batch_invariant, OptionalName gpu,
                 int64_t device) {
  const Call call{.a = a, .b = b, .options = {precision, kernel, batch_invariant}};
  const Checked checked = check(call);
  const Description description(call.with_matrices(), checked,
                                outputs_of(call, checked, {}, false));
  return plan_with_slope(description.first(), gated, named_or_present(gpu, device)).has_value();
}

/// The microseconds that `_joined_product` would save by its one launch, if it would make one.
std::optional<double> saved_by_joining(const Tensor& a, at::TensorList weights,
                                       OptionalName precision, OptionalName kernel,
                                       OptionalFlag batch_invariant, OptionalName gpu,
                                       int64_t device) {
  const std::optional<FusedPlan> fused =
      JoinedProduct(a, weights, {}, {precision, kernel, batch_invariant})
          .plan(named_or_present(gpu, device));
  return fused ? std::optional(fused->microseconds_saved) : std::nullopt;
}

int64_t configuration_count() { return std::ssize(config_summaries()); }

/// The members of a ConfigSummary, in their order.
std::tuple<std::string, std::string, std::string, Sizes, Strings> configuration(int64_t index) {
  const ConfigSummary summary = config_summaries().at(index);
  Strings dtypes;
  for (const Dtype dtype : summary.dtypes) dtypes.emplace_back(name_of(dtype));
  return {summary.name, summary.family, summary.precision, to_sizes(summary.tile), dtypes};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(tcmm, library) {
  library.def(
      "_explain(Tensor a, Tensor b, str? gpu, ScalarType? out_dtype, str? precision, str? kernel, "
      "bool? batch_invariant, Tensor? up=None, Tensor? addend=None, Tensor? residual=None, "
      "Tensor? out=None, str? activation=None, Scalar beta=1, Scalar alpha=1) "
      "-> (str, str, str, int[], int[], int, str[], int, str)",
      &explain);
  library.def(
      "_estimate(Tensor a, Tensor b, Tensor? up=None, Tensor? bias=None, Tensor? residual=None, *, "
      "str? activation=None, bool keep=False, bool? wide=None, str? precision=None, "
      "str? kernel_name=None, bool? batch_invariant=None, str? gpu=None, int device=-1) -> float?",
      &estimate_fused);
  library.def(
      "_fuses_slope(Tensor a, Tensor b, *, bool gated, str? precision=None, str? kernel_name=None, "
      "bool? batch_invariant=None, str? gpu=None, int device=-1) -> bool",
      &fuses_slope);
  library.def(
      "_saved_by_joining(Tensor a, Tensor[] weights, *, str? precision=None, "
      "str? kernel_name=None, bool? batch_invariant=None, str? gpu=None, int device=-1) -> float?",
      &saved_by_joining);
  library.def("_configuration_count() -> int", &configuration_count);
  library.def("_configuration(int index) -> (str, str, str, int[], str[])", &configuration);
}

}  // namespace tcmm::ops
