// `_sibling_products`: independent products with an operand in common, such as a layer's two
// gradients. In fp8 that operand is read once. The results are those of separate calls.
#include "ops/primitives/sibling_products.h"

#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>
#include <torch/library.h>

#include "core/error.h"
#include "ops/backend/backend.h"
#include "ops/backend/cuda.h"
#include "ops/backend/explain.h"
#include "ops/backend/handover.h"
#include "ops/backend/lazy.h"
#include "ops/check/memory.h"
#include "ops/primitives/primitives.h"
#include "ops/recording/recording.h"
#include "plan/planner.h"

namespace tcmm::ops {
namespace {

using OptionalTensors = c10::List<OptionalTensor>;

bool try_to_share_casts(std::span<const CheckedCall> siblings) {
  const at::Device device = siblings[0].call.a.device();
  std::vector<Plan> plans;
  for (const auto& [call, checked, outputs] : siblings) {
    if (!device.is_cuda() || call.a.device() != device || has_lazy_tensor(call, outputs))
      return false;
    check_storage(call, checked, outputs);
    const Description description(call, checked, outputs);
    const Problem& problem = description.first();
    const Plan& plan = plans.emplace_back(make_plan(problem, usable_gpu(device.index())));
    const bool casts = plan.main.choice.config().facts().casts(problem.a.dtype);
    if (!casts || is_empty(problem) || description.problem_count() > 1 ||
        (allows_pytorch(checked) && why_pytorch_runs(plan, call.a.scalar_type())))
      return false;
  }
  if (!try_to_launch(plans, device.index())) return false;
  for (size_t index = 0; is_recording() && index < plans.size(); ++index) {
    const auto& [call, checked, outputs] = siblings[index];
    record_direct_call(call, checked, outputs, {report(plans[index])});
  }
  return true;
}

std::vector<Tensor> sibling_products(at::TensorList a, at::TensorList b,
                                     const OptionalTensors& bias, const OptionalTensors& residual,
                                     const c10::List<bool>& wide, OptionalName precision,
                                     OptionalName kernel, OptionalFlag batch_invariant) {
  const auto is_length = [&](size_t length) { return length == a.size(); };
  if (a.empty() ||
      !std::ranges::all_of(std::array{b.size(), bias.size(), residual.size(), wide.size()},
                           is_length)) {
    refuse("sibling products take one or more of each argument, and equally many");
  }
  std::vector<CheckedCall> siblings;
  std::vector<Tensor> results;
  for (size_t index = 0; index < a.size(); ++index) {
    const Call call = fused_call(a[index], b[index], {}, bias.get(index), residual.get(index), {},
                                 wide.get(index), {precision, kernel, batch_invariant});
    const Checked checked = check_matrices(call);
    results.push_back(call.a.new_empty_symint(checked.shape, checked.out_dtype));
    siblings.push_back({call, checked, {results.back()}});
  }
  if (!try_to_share_casts(siblings)) std::ranges::for_each(siblings, &CheckedCall::compute);
  return results;
}

}  // namespace

std::vector<Tensor> dispatch_siblings(std::span<const Call> calls) {
  static const auto handle = find_operator<decltype(sibling_products)>("tcmm::_sibling_products");
  std::vector<Tensor> a;
  std::vector<Tensor> b;
  OptionalTensors addend;
  OptionalTensors residual;
  c10::List<bool> wide;
  for (const Call& call : calls) {
    a.push_back(call.a);
    b.push_back(call.b);
    addend.push_back(or_none(call.addend));
    residual.push_back(or_none(call.residual));
    wide.push_back(call.out_dtype && *call.out_dtype != call.a.scalar_type());
  }
  const auto& [precision, kernel, batch_invariant] = calls[0].options;
  return handle.call(a, b, addend, residual, wide, precision, kernel, batch_invariant);
}

TORCH_LIBRARY_IMPL(tcmm, CPU, library) { library.impl("_sibling_products", &sibling_products); }
TORCH_LIBRARY_IMPL(tcmm, CUDA, library) { library.impl("_sibling_products", &sibling_products); }
TORCH_LIBRARY_IMPL(tcmm, Meta, library) { library.impl("_sibling_products", &sibling_products); }
TORCH_LIBRARY_IMPL(tcmm, Autograd, library) {
  library.impl("_sibling_products", torch::autograd::autogradNotImplementedFallback());
}

}  // namespace tcmm::ops
