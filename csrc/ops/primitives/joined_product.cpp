// `_joined_product`: layers that share an input, in one launch and with no copy of their weights.
// Only the compile backend calls it.
#include "ops/primitives/joined_product.h"

#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>
#include <torch/library.h>

#include "core/error.h"
#include "ops/backend/cuda.h"
#include "ops/backend/describe.h"
#include "ops/check/memory.h"
#include "ops/recording/recording.h"

namespace tcmm::ops {

JoinedProduct::JoinedProduct(const Tensor& a, at::TensorList weights, const Tensor& bias,
                             const CallOptions& options) {
  const auto is_matrix = [](const Tensor& tensor) { return tensor.dim() == 2; };
  if (!is_matrix(a) || weights.empty() || !std::ranges::all_of(weights, is_matrix))
    refuse("a joined product takes a matrix, and one or more matrices to multiply it by");
  c10::SymInt columns = 0;
  for (const Tensor& b : weights) columns += b.sym_size(1);
  if (bias.defined() && !same_shape(bias.sym_sizes(), {columns}))
    refuse("bias of shape ", bias.sym_sizes(), " must be [", columns, "]");

  out_ = a.new_empty_symint({a.sym_size(0), columns});
  c10::SymInt first = 0;
  for (const Tensor& b : weights) {
    const Call call{.a = a,
                    .b = b,
                    .addend = bias.defined() ? bias.narrow_symint(0, first, b.sym_size(1)) : bias,
                    .options = options};
    parts_.push_back({call, check(call), {out_.narrow_symint(1, first, b.sym_size(1))}});
    first += b.sym_size(1);
  }
}

std::optional<FusedPlan> JoinedProduct::plan(const Gpu& gpu) const {
  std::vector<Problem> problems;
  problems.reserve(parts_.size());
  for (const auto& [call, checked, outputs] : parts_)
    problems.push_back(Description(call, checked, outputs).first());
  return plan_joined(problems, gpu);
}

bool JoinedProduct::try_one_launch() const {
  for (const auto& [call, checked, outputs] : parts_) check_storage(call, checked, outputs);
  const c10::DeviceIndex device = out_.get_device();
  const std::optional<FusedPlan> fused = plan(usable_gpu(device));
  if (!fused || !try_to_launch(fused->plan, device)) return false;
  if (is_recording()) {
    auto [call, checked, outputs] = parts_[0];
    const std::string sequel = concat("joins ", parts_.size(), " weights to ", out_.size(1));
    call.sequel = sequel;
    record_direct_call(call, checked, outputs, {report(fused->plan)});
  }
  return true;
}

const Tensor& JoinedProduct::compute() const {
  if (!out_.is_cuda() || !try_one_launch()) std::ranges::for_each(parts_, &CheckedCall::compute);
  return out_;
}

namespace {

Tensor joined_product(const Tensor& a, at::TensorList weights, const OptionalTensor& bias,
                      OptionalName precision, OptionalName kernel, OptionalFlag batch_invariant) {
  return JoinedProduct(a, weights, or_undefined(bias), {precision, kernel, batch_invariant})
      .compute();
}

}  // namespace

TORCH_LIBRARY_IMPL(tcmm, CPU, library) { library.impl("_joined_product", &joined_product); }
TORCH_LIBRARY_IMPL(tcmm, CUDA, library) { library.impl("_joined_product", &joined_product); }
TORCH_LIBRARY_IMPL(tcmm, Meta, library) { library.impl("_joined_product", &joined_product); }
TORCH_LIBRARY_IMPL(tcmm, Autograd, library) {
  library.impl("_joined_product", torch::autograd::autogradNotImplementedFallback());
}

}  // namespace tcmm::ops
