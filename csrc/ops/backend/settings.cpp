#include "ops/backend/settings.h"

#include <ATen/Context.h>

#include <algorithm>

#include "ops/override/override.h"

namespace tcmm::ops {
namespace {

bool pytorch_forbids_split_k(ScalarType input) {
  constexpr auto kForbidden = at::CuBLASReductionOption::DisallowReducedPrecisionDisallowSplitK;
  const at::Context& context = at::globalContext();
  if (input == at::kHalf) return context.allowFP16ReductionCuBLAS() == kForbidden;
  return input == at::kBFloat16 && context.allowBF16ReductionCuBLAS() == kForbidden;
}

}  // namespace

bool pytorch_uses_tf32(ScalarType input) {
  // allowTF32CuBLAS() throws once a user has set only the newer fp32_precision flag.
  return (input == at::kFloat || input == at::kComplexFloat) &&
         !at::NoTF32Guard::should_disable_tf32() &&
         at::globalContext().float32Precision(at::Float32Backend::CUDA, at::Float32Op::MATMUL) ==
             at::Float32Precision::TF32;
}

Options resolve_options(const RequestedOptions& given, ScalarType input) {
  RequestedOptions requested = given.over(active_override());
  // fp8 is for half precision, so it must not take TF32 away from a model's float32 products.
  if (requested.precision == Precision::Fp8 && !at::isReducedFloatingType(input))
    requested.precision.reset();
  Precision precision =
      requested.precision.value_or(pytorch_uses_tf32(input) ? Precision::Tf32 : Precision::Ieee);
  // PyTorch holds this guard inside algorithms that TF32 would spoil, such as matrix_exp.
  if (precision == Precision::Tf32 && at::NoTF32Guard::should_disable_tf32()) {
    precision = Precision::Ieee;
  }
  return {.precision = precision,
          .kernel = requested.kernel,
          .batch_invariant = requested.batch_invariant.value_or(false),
          .forbids_split_k = pytorch_forbids_split_k(input)};
}

int carved_out_sms() { return at::globalContext()._SMCarveout_EXPERIMENTAL().value_or(0); }

Gpu without_carveout(Gpu gpu) {
  const int carveout = carved_out_sms();
  gpu.has_carveout = carveout > 0;
  gpu.sm_count = std::clamp(gpu.sm_count - carveout, 1, gpu.sm_count);
  return gpu;
}

}  // namespace tcmm::ops
