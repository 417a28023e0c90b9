// The kernels that intercept ATen's products. They sit below autograd and autocast, so PyTorch's
// own derivatives and casts apply, and no trace or export records them.
#include "ops/override/aten_products.h"

#include <torch/library.h>

#include <algorithm>
#include <mutex>
#include <string>

#include "core/error.h"
#include "ops/backend/cuda.h"
#include "ops/check/memory.h"
#include "ops/override/aten_forms.h"
#include "ops/override/batch_sum.h"
#include "ops/override/dimension_names.h"
#include "ops/override/grouped.h"
#include "ops/override/handed_over.h"
#include "ops/override/linear.h"
#include "ops/override/override.h"
#include "ops/override/pause.h"
#include "ops/override/scaled.h"
#include "ops/recording/recording.h"
#include "ops/scaled/product.h"

namespace tcmm::ops {
namespace {

constexpr c10::DispatchKey kRedirectedKey = c10::DispatchKey::CUDA;

/// Returns the result, or an undefined tensor if the call is better left to PyTorch.
Tensor run_on_tcmm(const Form& form, const Call& call, const Tensor& given, Outcome& outcome) {
  outcome.why_pytorch = earlier_handover(form, call, given);
  if (outcome.why_pytorch) return {};

  form.check_ranks(call);
  const bool sums_batches = form.product.kind == AtenProduct::Kind::BatchSum;
  const Checked checked = sums_batches ? check_batch_sum(call) : check(call);
  Tensor out = form.result(given, call, checked);

  // `run_on_gpu` checks the storage, but a view of freed storage would fail first, less clearly.
  if (sums_batches || call.has_vector()) check_storage(call, checked, {out});
  if (sums_batches) {
    outcome = run_batch_sum(call, checked, out);
  } else if (call.has_vector()) {
    const Outputs outputs{call.like_matrix_result(out)};
    outcome = run_on_gpu(call.with_matrices(), checked, outputs, /*may_hand_over=*/true);
  } else {
    outcome = run_on_gpu(call, checked, {out}, /*may_hand_over=*/true);
  }
  if (!outcome.why_pytorch) return out;
  remember_handover(form, call, given, outcome.why_pytorch);
  return {};
}

/// The same, with each case that tcmm cannot serve turned into a reason or an error.
Tensor try_on_tcmm(const Form& form, Form::Arguments arguments, const Call& call, const Tensor& out,
                   Outcome& outcome) {
  if (form.product.kind == AtenProduct::Kind::Uncovered) {
    if (override_is_invariant()) {
      TORCH_WARN("tcmm: ", form.product.name, " runs on PyTorch's kernel, so its bits may depend ",
                 "on the batch in spite of batch_invariant");
    }
    outcome.refusal = concat("tcmm has no kernel for ", form.product.name);
    return {};
  }
  // Forward mode's ZeroTensors have no memory. Only dot products pass them down to this kernel.
  if (call.a._is_zerotensor() || call.b._is_zerotensor()) {
    outcome.why_pytorch = "an operand is known to be zero";
    return {};
  }
  if (!is_overriding()) {
    outcome.why_pytorch = "no override is active";
    return {};
  }
  try {
    using enum AtenProduct::Kind;
    switch (form.product.kind) {
      case Grouped: return run_aten_groups(call, Form::offs(arguments), outcome);
      case Scaled:
      case ScaledByRecipe: return run_aten_scaled(form, arguments, call, outcome);
      case Product:
      case ConjugateProduct:
      case BatchSum:
      case Linear:
      case Int32Product:
      case Uncovered: break;
    }
    return with_dimension_names(call, [&] { return run_on_tcmm(form, call, out, outcome); });
  } catch (const Refusal& refusal) {
    TORCH_CHECK(!override_is_invariant(), refusal.what(), " (in ", form.product.name,
                ", which a batch_invariant override does not leave to PyTorch)");
    outcome.refusal = refusal.what();
    return {};
  }
}

void run_on_pytorch(const Form& form, c10::DispatchKeySet keys, c10::Stack* stack) {
  using enum AtenProduct::Kind;
  // These may loop over covered operators, which can still run on tcmm.
  std::optional<ScopedPause> pause;
  if (form.product.kind != Uncovered && form.product.kind != Grouped) pause.emplace();
  form.aten_kernel->callBoxed(form.handle, keys, stack);
}

void product_kernel(const c10::OperatorHandle& handle, c10::DispatchKeySet keys,
                    c10::Stack* stack) {
  const Form& form = *std::ranges::find(aten_forms(), handle, &Form::handle);
  if (!is_overriding() && !is_recording()) return form.aten_kernel->callBoxed(handle, keys, stack);

  const size_t count = handle.schema().arguments().size();
  const Form::Arguments arguments = torch::jit::last(*stack, count);
  const Call call = form.call(arguments);
  const Tensor out = form.destination(arguments);
  Outcome outcome;
  if (Tensor result = try_on_tcmm(form, arguments, call, out, outcome); result.defined()) {
    torch::jit::drop(*stack, count);
    stack->emplace_back(std::move(result));
  } else {
    run_on_pytorch(form, keys, stack);
  }
  // An empty grouped product runs nothing, and has no plan.
  const bool has_outcome = outcome.report || outcome.why_pytorch || !outcome.refusal.empty();
  if (is_recording() && has_outcome)
    record_aten_call(handle.operator_name().name, call, out, outcome);
}

/// The dispatcher warns that a kernel is being replaced, which is what the user asked for.
struct IgnoreWarnings final : c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
};

torch::Library register_product_kernels() {
  IgnoreWarnings ignore;
  const c10::WarningUtils::WarningHandlerGuard quiet(&ignore);
  torch::Library library(torch::Library::IMPL, "aten", std::nullopt, __FILE__, __LINE__);
  for (Form& form : aten_forms()) {
    form.aten_kernel = form.handle.getComputedKernelForDispatchKey(kRedirectedKey);
    library.impl(c10::toString(form.handle.operator_name()).c_str(),
                 torch::dispatch(kRedirectedKey,
                                 torch::CppFunction::makeFromBoxedFunction<product_kernel>()));
  }
  library.impl("linear", torch::dispatch(c10::DispatchKey::CompositeImplicitAutograd,
                                         TORCH_FN(linear_with_fused_bias)));
  return library;
}

struct Redirection {
  std::mutex mutex;
  int holders = 0;
  std::optional<torch::Library> library;  ///< Destroying it takes its kernels out again
};

Redirection& redirection() {
  static Redirection state;
  return state;
}

}  // namespace

void hold_aten_redirection() {
  Redirection& state = redirection();
  const std::scoped_lock lock(state.mutex);
  if (state.holders == 0) state.library.emplace(register_product_kernels());
  ++state.holders;
}

void release_aten_redirection() {
  Redirection& state = redirection();
  const std::scoped_lock lock(state.mutex);
  if (--state.holders == 0) state.library.reset();
}

}  // namespace tcmm::ops
