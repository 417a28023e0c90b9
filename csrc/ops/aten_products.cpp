// The kernels that an override registers for ATen's products. They sit below autograd and autocast,
// so PyTorch's own formulas and casts apply, and no trace or export records them.
#include "ops/aten_products.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/_unsafe_view.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/linear_compositeimplicitautograd_dispatch.h>
#include <torch/library.h>

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "core/error.h"
#include "ops/backend.h"
#include "ops/override.h"

namespace tcmm::ops {
namespace {

constexpr c10::DispatchKey kRedirectedKey = c10::DispatchKey::CUDA;

enum class Kind : uint8_t { Product, BatchSum, Linear };

/// An ATen operator with all its forms: in place, `out`, `dtype` and `dtype_out`.
struct AtenProduct {
  const char* name;
  int64_t a_rank;
  int64_t b_rank;
  Kind kind = Kind::Product;
};

constexpr std::array<AtenProduct, 10> kAtenProducts{{{"mm", 2, 2},
                                                     {"addmm", 2, 2},
                                                     {"bmm", 3, 3},
                                                     {"baddbmm", 3, 3},
                                                     {"mv", 2, 1},
                                                     {"addmv", 2, 1},
                                                     {"dot", 1, 1},
                                                     {"_addmm_activation", 2, 2},
                                                     {"addbmm", 3, 3, Kind::BatchSum},
                                                     {"linear", 0, 0, Kind::Linear}}};

/// One overload, and where its arguments are.
struct Form {
  AtenProduct product;
  c10::OperatorHandle handle;
  bool in_place;
  std::optional<int> beta = position("beta");
  std::optional<int> alpha = position("alpha");
  std::optional<int> use_gelu = position("use_gelu");
  std::optional<int> out_dtype = position("out_dtype");
  std::optional<int> out = in_place ? 0 : position("out");
  std::optional<c10::SafeKernelFunction> aten_kernel = std::nullopt;

  std::optional<int> position(std::string_view name) const {
    return handle.schema().argumentIndexWithName(name);
  }
};

std::vector<Form> find_forms() {
  std::vector<Form> found;
  const auto add = [&](const AtenProduct& product, bool in_place, const char* overload) {
    const std::string name = concat("aten::", product.name, in_place ? "_" : "");
    if (const auto handle = c10::Dispatcher::singleton().findSchema({name, overload})) {
      found.push_back({product, *handle, in_place});
    }
  };
  for (const AtenProduct& product : kAtenProducts) {
    // Plain linear is a composite, which would lose its gradient to a device kernel.
    if (product.kind != Kind::Linear) add(product, /*in_place=*/false, "");
    for (const char* overload : {"out", "dtype", "dtype_out"})
      add(product, /*in_place=*/false, overload);
    add(product, /*in_place=*/true, "");
  }
  return found;
}

/// These outlive every override, since another thread may be inside a kernel when one ends.
std::vector<Form>& forms() {
  static std::vector<Form> all = find_forms();
  return all;
}

/// ATen's products, unlike tcmm's, have fixed ranks and do not broadcast their batches.
void check_ranks(const AtenProduct& product, const Tensor& a, const Tensor& b) {
  if (a.dim() != product.a_rank || b.dim() != product.b_rank ||
      (a.dim() == 3 && a.size(0) != b.size(0))) {
    fail(product.name, " takes a ", product.a_rank, "-D and a ", product.b_rank,
         "-D operand with the same batch, but got shapes ", a.sizes(), " and ", b.sizes());
  }
}

Call to_call(const Form& form, c10::ArrayRef<c10::IValue> arguments) {
  if (form.product.kind == Kind::Linear) {
    const Tensor& input = arguments[0].toTensor();
    return {.a = input,
            .b = arguments[1].toTensor().t(),
            .addend = or_undefined(arguments[2].toOptional<Tensor>()),
            .names = {.a = "input", .b = "weight.T", .addend = "bias"}};
  }
  const size_t first = form.beta ? 1 : 0;
  Call call{.a = arguments[first].toTensor(), .b = arguments[first + 1].toTensor()};
  check_ranks(form.product, call.a, call.b);
  if (form.beta && form.alpha) {
    call.addend = arguments[0].toTensor();
    call.beta = arguments[*form.beta].toScalar();
    call.alpha = arguments[*form.alpha].toScalar();
  }
  // On CUDA, ATen's fused GELU is the tanh form.
  if (form.use_gelu) call.activation = arguments[*form.use_gelu].toBool() ? "gelu_tanh" : "relu";
  if (form.out_dtype) call.out_dtype = arguments[*form.out_dtype].toScalarType();
  if (form.product.kind == Kind::BatchSum) {
    check({.a = call.a, .b = call.b});
    // Side by side, the batches make one long inner dimension, so their sum is rounded once.
    call.a = call.a.transpose(0, 1).flatten(1);
    call.b = call.b.flatten(0, 1);
  }
  return call;
}

void prepare_destination(const Tensor& out, const Form& form, const Call& call,
                         const Checked& checked) {
  check_placement(out, "out", call);
  if (out.scalar_type() != checked.out_dtype) {
    fail("out is ", out.scalar_type(), ", but the result is ", checked.out_dtype);
  }
  if (!form.in_place && out.sym_sizes() != c10::SymIntArrayRef(checked.shape)) {
    check_no_overlap(out, "out", call);
    // Resizing the addend would change its values.
    if (out.is_same(call.addend)) check_destination(out, "out", call, checked);
    at::native::resize_output_symint(out, checked.shape);
  }
  check_destination(out, "out", call, checked);
}

Tensor run_on_tcmm(const Form& form, c10::ArrayRef<c10::IValue> arguments) {
  const Call call = to_call(form, arguments);
  const Checked checked = check(call);
  Tensor out = form.out ? arguments[*form.out].toTensor()
                        : kCudaBackend.allocate(checked.shape, checked.out_dtype, call.a);
  if (form.out) prepare_destination(out, form, call, checked);
  if (call.has_vector()) {
    kCudaBackend.compute(call.with_matrices(), checked, {call.like_matrix_result(out)});
  } else {
    kCudaBackend.compute(call, checked, {out});
  }
  return out;
}

/// Forward mode's tensors of zeros have no memory, and only `dot` lets them through to here.
bool is_zero_tensor(const c10::IValue& argument) {
  return argument.isTensor() && argument.toTensor()._is_zerotensor();
}

void product_kernel(const c10::OperatorHandle& handle, c10::DispatchKeySet keys,
                    c10::Stack* stack) {
  const Form& form = *std::ranges::find(forms(), handle, &Form::handle);
  const size_t count = handle.schema().arguments().size();
  const c10::ArrayRef<c10::IValue> arguments = torch::jit::last(*stack, count);
  try {
    if (std::ranges::none_of(arguments, is_zero_tensor)) {
      Tensor result = run_on_tcmm(form, arguments);
      torch::jit::drop(*stack, count);
      stack->emplace_back(std::move(result));
      return;
    }
  } catch (const Error& refusal) {
    TORCH_CHECK(!active_override().batch_invariant.value_or(false), refusal.what(), " (in ",
                form.product.name, ", which a batch_invariant override does not leave to PyTorch)");
  }
  form.aten_kernel->callBoxed(handle, keys, stack);
}

/// ATen's linear adds the bias in a second step, with a second rounding, unless the input is a
/// matrix or contiguous. This one always makes it a matrix.
Tensor linear_kernel(const Tensor& input, const Tensor& weight, const OptionalTensor& bias) {
  const auto is_dense = [](const Tensor& tensor) {
    return tensor.key_set().has(kRedirectedKey) && !tensor.is_nested() &&
           tensor.layout() == at::kStrided;
  };
  if (!bias || !bias->defined() || !is_dense(input) || !is_dense(weight) || input.dim() <= 2 ||
      weight.dim() != 2 || bias->dim() > 1 || bias->scalar_type() != input.scalar_type()) {
    return at::compositeimplicitautograd::linear(input, weight, bias);
  }
  c10::SymDimVector shape(input.sym_sizes().begin(), input.sym_sizes().end());
  shape.back() = weight.sym_size(0);
  return at::_unsafe_view_symint(at::addmm(*bias, input.flatten(0, -2), weight.t()), shape);
}

/// The dispatcher warns that a kernel is being replaced, which is what the user asked for.
struct IgnoreWarnings final : c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
};

/// Destroying a Library takes its kernels out again.
std::optional<torch::Library>& redirection() {
  static std::optional<torch::Library> library;
  return library;
}

}  // namespace

void redirect_aten_products() {
  IgnoreWarnings ignore;
  const c10::WarningUtils::WarningHandlerGuard quiet(&ignore);
  torch::Library library(torch::Library::IMPL, "aten", std::nullopt, __FILE__, __LINE__);
  for (Form& form : forms()) {
    form.aten_kernel = form.handle.getComputedKernelForDispatchKey(kRedirectedKey);
    library.impl(c10::toString(form.handle.operator_name()).c_str(),
                 torch::dispatch(kRedirectedKey,
                                 torch::CppFunction::makeFromBoxedFunction<product_kernel>()));
  }
  library.impl("linear", torch::dispatch(c10::DispatchKey::CompositeImplicitAutograd,
                                         TORCH_FN(linear_kernel)));
  redirection().emplace(std::move(library));
}

void restore_aten_products() { redirection().reset(); }

}  // namespace tcmm::ops
