#include "ops/override/aten_forms.h"

#include <array>
#include <string>

#include "core/error.h"
#include "ops/backend/backend.h"
#include "ops/check/memory.h"
#include "ops/grouped/cuda.h"
#include "ops/scaled/product.h"

namespace tcmm::ops {
namespace {

constexpr auto kAtenProducts = [] {
  using enum AtenProduct::Kind;
  return std::to_array<AtenProduct>({{"mm", Product, 2, 2},
                                     {"addmm", Product, 2, 2},
                                     {"bmm", Product, 3, 3},
                                     {"baddbmm", Product, 3, 3},
                                     {"mv", Product, 2, 1},
                                     {"addmv", Product, 2, 1},
                                     {"dot", Product, 1, 1},
                                     {"vdot", ConjugateProduct, 1, 1},
                                     {"_addmm_activation", Product, 2, 2},
                                     {"addbmm", BatchSum, 3, 3},
                                     {"linear", Linear},
                                     {"_grouped_mm", Grouped},
                                     {"_int_mm", Int32Product, 2, 2},
                                     {"_scaled_mm", Scaled},
                                     {"_scaled_mm_v2", ScaledByRecipe},
                                     {"_scaled_grouped_mm", Uncovered},
                                     {"_scaled_grouped_mm_v2", Uncovered},
                                     {"_weight_int4pack_mm", Uncovered},
                                     {"_weight_int8pack_mm", Uncovered}});
}();

std::vector<Form> find_forms() {
  std::vector<Form> found;
  const auto add = [&](const AtenProduct& product, bool in_place, const char* overload) {
    const std::string name = concat("aten::", product.name, in_place ? "_" : "");
    if (const auto handle = c10::Dispatcher::singleton().findSchema({name, overload})) {
      found.push_back({product, *handle, in_place});
    }
  };
  for (const AtenProduct& product : kAtenProducts) {
    // The default overload of linear is a composite, and a device kernel for it would lose its
    // gradient.
    if (product.kind != AtenProduct::Kind::Linear) add(product, /*in_place=*/false, "");
    for (const char* overload : {"out", "dtype", "dtype_out"})
      add(product, /*in_place=*/false, overload);
    add(product, /*in_place=*/true, "");
  }
  return found;
}

}  // namespace

Call Form::call(Arguments arguments) const {
  using enum AtenProduct::Kind;
  const size_t first = beta ? 1 : 0;
  Call call{.a = arguments[first].toTensor(), .b = arguments[first + 1].toTensor()};
  if (product.kind == Uncovered) return call;
  if (product.kind == ConjugateProduct) call.a = call.a.conj();
  if (product.kind == Linear) {
    call.b = call.b.t();
    call.names = {.a = "input", .b = "weight.T", .addend = "bias"};
  }
  if (product.kind == Grouped) call.sequel = kGroupedSequel;
  if (product.kind == Scaled || product.kind == ScaledByRecipe) call.sequel = kScaledSequel;
  if (product.kind == Int32Product) call.out_dtype = at::kInt;
  if (bias) call.addend = or_undefined(arguments[*bias].toOptional<Tensor>());
  if (beta && alpha) {
    call.addend = arguments[0].toTensor();
    call.beta = arguments[*beta].toScalar();
    call.alpha = arguments[*alpha].toScalar();
  }
  // On CUDA, ATen's fused GELU is the tanh form.
  if (use_gelu) call.activation = arguments[*use_gelu].toBool() ? "gelu_tanh" : "relu";
  if (out_dtype) call.out_dtype = arguments[*out_dtype].toOptional<ScalarType>();
  return call;
}

Tensor Form::result(const Tensor& given, const Call& call, const Checked& checked) const {
  if (!given.defined()) return kCudaBackend.allocate(checked.shape, checked.out_dtype, call.a);
  check_placement(given, "out", call);
  if (given.scalar_type() != checked.out_dtype) {
    refuse("out is ", given.scalar_type(), ", but the result is ", checked.out_dtype);
  }
  // Resizing the addend would change its values.
  if (!in_place && !given.is_same(call.addend) &&
      given.sym_sizes() != c10::SymIntArrayRef(checked.shape)) {
    resize_destination(given, call, checked);
  }
  check_destination(given, "out", call, checked);
  return given;
}

void Form::check_ranks(const Call& call) const {
  if (product.a_rank == 0) return;
  if (call.a.dim() != product.a_rank || call.b.dim() != product.b_rank ||
      (product.a_rank == 3 && call.a.size(0) != call.b.size(0))) {
    refuse(product.name, " takes a ", product.a_rank, "-D and a ", product.b_rank,
           "-D operand with the same batch, but got shapes ", call.a.sizes(), " and ",
           call.b.sizes());
  }
}

std::vector<Form>& aten_forms() {
  static std::vector<Form> all = find_forms();
  return all;
}

}  // namespace tcmm::ops
