// `scaled_mm`, and the kernels of its primitive.
#include "ops/scaled/product.h"

#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>
#include <torch/library.h>

#include "core/error.h"
#include "core/scales.h"
#include "ops/check/memory.h"
#include "ops/primitives/primitives.h"
#include "ops/recording/recording.h"

namespace tcmm::ops {
namespace {

constexpr std::array kCodeDtypes{at::kFloat8_e4m3fn, at::kFloat8_e5m2, at::kChar};
constexpr std::array kResultDtypes{at::kBFloat16, at::kHalf, at::kFloat};

void check_is_one_of(const std::array<ScalarType, 3>& allowed, ScalarType dtype, const char* name) {
  if (std::ranges::count(allowed, dtype) > 0) return;
  refuse(name, " is ", dtype_name(dtype), ", but must be ", dtype_name(allowed[0]), ", ",
         dtype_name(allowed[1]), " or ", dtype_name(allowed[2]));
}

c10::SymInt blocks_in(const c10::SymInt& size) { return (size + kScaleBlock - 1) / kScaleBlock; }

void check_scale(const Tensor& scale, const char* name, const Tensor& operand, const Call& call) {
  check_placement(scale, name, call);
  const auto fits = [&](int64_t dim) {
    const c10::SymInt entries = scale.sym_size(dim);
    const c10::SymInt size = operand.sym_size(dim);
    return is_one(entries) || TORCH_GUARD_OR_FALSE(entries.sym_eq(size)) ||
           expect_equal(entries, blocks_in(size));
  };
  const bool has_shape =
      scale.dim() == 2 ? fits(0) && fits(1) : scale.dim() < 2 && is_one(scale.sym_numel());
  if (has_shape && scale.scalar_type() == at::kFloat) return;
  const c10::SymInt rows = operand.sym_size(0);
  const c10::SymInt columns = operand.sym_size(1);
  refuse(name, " is ", dtype_name(scale.scalar_type()), " of shape ", scale.sym_sizes(),
         ", but for an operand of shape ", operand.sym_sizes(),
         " it must be float32, of shape [] or [1 or ", rows, " or ", blocks_in(rows), ", 1 or ",
         columns, " or ", blocks_in(columns),
         "]: along each dimension one entry, one for each line, or one for each 128 lines");
}

ScalarType result_dtype_named(std::string_view name) {
  const auto* found = std::ranges::find(kResultDtypes, name, dtype_name);
  if (found == kResultDtypes.end()) refuse("a scaled product cannot give '", name, "'");
  return *found;
}

Tensor scaled_product(const Tensor& a, const Tensor& b, const Tensor& scale_a,
                      const Tensor& scale_b, const OptionalTensor& bias, std::string_view dtype,
                      bool fast_accumulate, OptionalName precision, OptionalName kernel,
                      OptionalFlag batch_invariant) {
  const ScaledCall scaled{{.a = a,
                           .b = b,
                           .addend = or_undefined(bias),
                           .out_dtype = result_dtype_named(dtype),
                           .options = {precision, kernel, batch_invariant},
                           .sequel = kScaledSequel},
                          scale_a,
                          scale_b,
                          fast_accumulate};
  const Checked checked = check_scaled(scaled);
  Tensor out = a.new_empty_symint(checked.shape, checked.out_dtype);
  if (out.is_meta()) return out;
  const auto outcome = out.is_cuda() ? run_on_codes(scaled, checked, out) : std::nullopt;
  if (!outcome) {
    run_widened(scaled, checked, out);
  } else if (outcome->report) {
    record_direct_call(scaled.call, checked, {out}, *outcome);
  }
  return out;
}

Tensor scaled_operator(const Tensor& a, const Tensor& b, const Tensor& scale_a,
                       const Tensor& scale_b, const OptionalTensor& bias, OptionalDtype out_dtype,
                       bool fast_accumulate, OptionalName precision, OptionalName kernel,
                       OptionalFlag batch_invariant) {
  static const auto handle = find_operator<decltype(scaled_product)>("tcmm::_scaled_product");
  const ScalarType dtype = out_dtype.value_or(at::kBFloat16);
  check_is_one_of(kResultDtypes, dtype, "out_dtype");
  return handle.call(a, b, scale_a, scale_b, bias, c10::getDtypeNames(dtype).first, fast_accumulate,
                     precision, kernel, batch_invariant);
}

}  // namespace

Checked check_scaled(const ScaledCall& scaled) {
  const Call& call = scaled.call;
  check_dense(call.a, "a");
  check_placement(call.b, "b", call);
  check_is_one_of(kCodeDtypes, call.a.scalar_type(), "a");
  check_is_one_of(kCodeDtypes, call.b.scalar_type(), "b");
  if (call.a.dim() != 2 || call.b.dim() != 2)
    refuse("a scaled product takes two matrices, but got shapes ", call.a.sym_sizes(), " and ",
           call.b.sym_sizes());
  Checked checked{.shape = product_shape(call),
                  .out_dtype = call.out_dtype.value_or(at::kBFloat16),
                  .reads_addend = call.addend.defined(),
                  .options = parse_options(call.options)};
  check_is_one_of(kResultDtypes, checked.out_dtype, "out_dtype");
  check_scale(scaled.scale_a, "scale_a", call.a, call);
  check_scale(scaled.scale_b, "scale_b", call.b, call);
  if (call.addend.defined()) {
    check_placement(call.addend, "bias", call);
    check_is_one_of(kResultDtypes, call.addend.scalar_type(), "bias");
    check_broadcasts(call.addend, "bias", checked.shape);
  }
  check_storage(scaled.scale_a, "scale_a");
  check_storage(scaled.scale_b, "scale_b");
  for_each_input(call, [](const Tensor& input, const char* name) { check_storage(input, name); });
  return checked;
}

TORCH_LIBRARY_IMPL(tcmm, CompositeImplicitAutograd, library) {
  library.impl("scaled_mm", TORCH_FN(scaled_operator));
}
TORCH_LIBRARY_IMPL(tcmm, CPU, library) { library.impl("_scaled_product", &scaled_product); }
TORCH_LIBRARY_IMPL(tcmm, CUDA, library) { library.impl("_scaled_product", &scaled_product); }
TORCH_LIBRARY_IMPL(tcmm, Meta, library) { library.impl("_scaled_product", &scaled_product); }
TORCH_LIBRARY_IMPL(tcmm, Autograd, library) {
  library.impl("_scaled_product", torch::autograd::autogradNotImplementedFallback());
}

}  // namespace tcmm::ops
