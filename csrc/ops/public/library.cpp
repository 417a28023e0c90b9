// The schemas, and the C++ functions that call them. Saved programs refer to every schema here,
// private ones too: arguments with defaults may be appended, and nothing else may change.
#include <torch/library.h>

#include <string>

#include "core/error.h"
#include "ops/primitives/primitives.h"
#include "tcmm/ops.h"

namespace tcmm {

TORCH_LIBRARY(tcmm, library) {
  const auto define = [&](const std::string& head, const std::string& tail) {
    // Inductor cannot pass an operator a keyword named "kernel". It sees only the primitives, so
    // only they use another name.
    const char* kernel = head.starts_with('_') ? "kernel_name" : "kernel";
    const std::string schema = concat(head, ", str? precision=None, str? ", kernel,
                                      "=None, bool? batch_invariant=None", tail);
    library.def(schema.c_str(), {at::Tag::pt2_compliant_tag});
  };
  define("matmul(Tensor a, Tensor b, *, ScalarType? out_dtype=None", ") -> Tensor");
  define("matmul.out(Tensor a, Tensor b, *", ", Tensor(a!) out) -> Tensor(a!)");
  define(
      "addmm(Tensor c, Tensor a, Tensor b, *, Scalar beta=1, Scalar alpha=1, "
      "ScalarType? out_dtype=None",
      ") -> Tensor");
  define("addmm_(Tensor(a!) c, Tensor a, Tensor b, *, Scalar beta=1, Scalar alpha=1",
         ") -> Tensor(a!)");
  define(
      "linear(Tensor x, Tensor weight, Tensor? bias=None, Tensor? residual=None, *, "
      "str? activation=None, ScalarType? out_dtype=None",
      ") -> Tensor");
  define(
      "gated_linear(Tensor x, Tensor gate_weight, Tensor up_weight, *, "
      "str activation=\"silu\", ScalarType? out_dtype=None",
      ") -> Tensor");
  const std::string loss_inputs = "(Tensor x, Tensor weight, Tensor target, Tensor? bias=None, ";
  const std::string loss_terms =
      "int ignore_index=-100, float label_smoothing=0., float? softcap=None";
  define("linear_cross_entropy" + loss_inputs + "*, str reduction=\"mean\", " + loss_terms,
         ") -> Tensor");
  const std::string grouped_inputs = "(Tensor a, Tensor b, Tensor offs, Tensor? bias=None, *, ";
  define("grouped_mm" + grouped_inputs + "ScalarType? out_dtype=None", ") -> Tensor");
  const std::string expert_inputs =
      "(Tensor x, Tensor gate_up_weight, Tensor down_weight, Tensor index, Tensor weight, *, ";
  define("experts" + expert_inputs + "str activation=\"silu\"", ") -> Tensor");
  const std::string scaled_inputs =
      "(Tensor a, Tensor b, Tensor scale_a, Tensor scale_b, Tensor? bias=None, *, ";
  define("scaled_mm" + scaled_inputs + "ScalarType? out_dtype=None, bool fast_accumulate=False",
         ") -> Tensor");

  // The flag `wide` replaces out_dtype, which has at most two valid values, because the AOTInductor
  // runtime of PyTorch 2.11 misreads a packaged ScalarType argument as another dtype.
  define(
      "_product(Tensor a, Tensor b, Tensor? c=None, *, Scalar beta=1, Scalar alpha=1, "
      "bool? wide=None",
      ") -> Tensor");
  // PyTorch can functionalise an in-place operator only if it returns nothing.
  define("_product_into(Tensor(a!) c, Tensor a, Tensor b, *, Scalar beta=1, Scalar alpha=1",
         ") -> ()");
  define(
      "_fused(Tensor a, Tensor b, Tensor? up=None, Tensor? bias=None, Tensor? residual=None, *, "
      "str? activation=None, bool keep=False, bool? wide=None",
      ") -> (Tensor, Tensor, Tensor)");
  define(
      "_slope_product(Tensor a, Tensor b, Tensor preactivation, Tensor? up_product=None, *, "
      "str activation, bool sums=False",
      ") -> (Tensor, Tensor, Tensor)");
  define("_joined_product(Tensor a, Tensor[] weights, Tensor? bias=None, *", ") -> Tensor");
  define(
      "_sibling_products(Tensor[] a, Tensor[] b, Tensor?[] bias, Tensor?[] residual, *, "
      "bool[] wide",
      ") -> Tensor[]");
  define("_cross_entropy" + loss_inputs +
             "*, bool summed=False, bool keep_slopes=False, bool keep_logits=False, " + loss_terms,
         ") -> (Tensor, Tensor, Tensor)");
  define("_cross_entropy_gradients" + loss_inputs + "Tensor? ratios=None, *, bool[3] wanted, " +
             loss_terms,
         ") -> (Tensor, Tensor, Tensor, Tensor)");
  define("_grouped_product" + grouped_inputs + "bool? wide=None", ") -> Tensor");
  define("_experts" + expert_inputs + "str activation", ") -> Tensor");
  define(
      "_expert_gate(Tensor x, Tensor gate_up_weight, Tensor offs, Tensor rows, *, str activation, "
      "bool keep=False",
      ") -> (Tensor, Tensor)");
  define("_scaled_product" + scaled_inputs + "str dtype=\"bfloat16\", bool fast_accumulate=False",
         ") -> Tensor");
  define(
      "_packed_product(Tensor x, Tensor codes, Tensor scales, Tensor? bias=None, *, str format, "
      "int out_features, int in_features, int? group_size, int layout, str? activation=None, "
      "bool transposed=False",
      ") -> Tensor");
  define(
      "_joined_packed_product(Tensor x, Tensor[] codes, Tensor[] scales, Tensor? bias=None, *, "
      "str format, int[] out_features, int in_features, int? group_size, int layout",
      ") -> Tensor");

  // These multiply no matrices, and so take no options.
  for (const char* schema :
       {"_route(Tensor index, SymInt experts) -> (Tensor, Tensor)",
        "_spread_rows(Tensor x, Tensor rows, Tensor? weight=None) -> Tensor",
        "_sum_rows(Tensor y, Tensor rows, Tensor? weight=None) -> Tensor",
        ("_expert_slopes(Tensor product, Tensor preactivation, Tensor rows, Tensor weight, *, "
         "str activation) -> (Tensor, Tensor, Tensor)")}) {
    library.def(schema, {at::Tag::pt2_compliant_tag});
  }
}

namespace {

using at::Scalar;
using at::Tensor;
using ops::OptionalDtype;
using ops::OptionalFlag;
using ops::OptionalName;
using ops::OptionalTensor;

/// An operator whose last three arguments are the options.
template <class Result, class... Arguments>
class Operator {
 public:
  explicit Operator(const char* name) : handle_(ops::find_operator<Signature>(name)) {}

  Result operator()(Arguments... arguments, const CallOptions& options) const {
    return handle_.call(arguments..., options.precision, options.kernel, options.batch_invariant);
  }

 private:
  using Signature = Result(Arguments..., OptionalName, OptionalName, OptionalFlag);
  c10::TypedOperatorHandle<Signature> handle_;
};

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b, OptionalDtype out_dtype,
              const CallOptions& options) {
  static const Operator<Tensor, const Tensor&, const Tensor&, OptionalDtype> op("tcmm::matmul");
  return op(a, b, out_dtype, options);
}

Tensor& matmul_out(Tensor& out, const Tensor& a, const Tensor& b, const CallOptions& options) {
  static const auto op =
      ops::find_operator<Tensor&(const Tensor&, const Tensor&, OptionalName, OptionalName,
                                 OptionalFlag, Tensor&)>("tcmm::matmul", "out");
  return op.call(a, b, options.precision, options.kernel, options.batch_invariant, out);
}

Tensor addmm(const Tensor& c, const Tensor& a, const Tensor& b, const Scalar& beta,
             const Scalar& alpha, OptionalDtype out_dtype, const CallOptions& options) {
  static const Operator<Tensor, const Tensor&, const Tensor&, const Tensor&, const Scalar&,
                        const Scalar&, OptionalDtype>
      op("tcmm::addmm");
  return op(c, a, b, beta, alpha, out_dtype, options);
}

Tensor& addmm_(Tensor& c, const Tensor& a, const Tensor& b, const Scalar& beta, const Scalar& alpha,
               const CallOptions& options) {
  static const Operator<Tensor&, Tensor&, const Tensor&, const Tensor&, const Scalar&,
                        const Scalar&>
      op("tcmm::addmm_");
  return op(c, a, b, beta, alpha, options);
}

Tensor linear(const Tensor& x, const Tensor& weight, const OptionalTensor& bias,
              const OptionalTensor& residual, OptionalName activation, OptionalDtype out_dtype,
              const CallOptions& options) {
  static const Operator<Tensor, const Tensor&, const Tensor&, const OptionalTensor&,
                        const OptionalTensor&, OptionalName, OptionalDtype>
      op("tcmm::linear");
  return op(x, weight, bias, residual, activation, out_dtype, options);
}

Tensor gated_linear(const Tensor& x, const Tensor& gate_weight, const Tensor& up_weight,
                    std::string_view activation, OptionalDtype out_dtype,
                    const CallOptions& options) {
  static const Operator<Tensor, const Tensor&, const Tensor&, const Tensor&, std::string_view,
                        OptionalDtype>
      op("tcmm::gated_linear");
  return op(x, gate_weight, up_weight, activation, out_dtype, options);
}

Tensor linear_cross_entropy(const Tensor& x, const Tensor& weight, const Tensor& target,
                            const OptionalTensor& bias, std::string_view reduction,
                            int64_t ignore_index, double label_smoothing,
                            std::optional<double> softcap, const CallOptions& options) {
  static const Operator<Tensor, const Tensor&, const Tensor&, const Tensor&, const OptionalTensor&,
                        std::string_view, int64_t, double, std::optional<double>>
      op("tcmm::linear_cross_entropy");
  return op(x, weight, target, bias, reduction, ignore_index, label_smoothing, softcap, options);
}

Tensor grouped_mm(const Tensor& a, const Tensor& b, const Tensor& offs, const OptionalTensor& bias,
                  OptionalDtype out_dtype, const CallOptions& options) {
  static const Operator<Tensor, const Tensor&, const Tensor&, const Tensor&, const OptionalTensor&,
                        OptionalDtype>
      op("tcmm::grouped_mm");
  return op(a, b, offs, bias, out_dtype, options);
}

Tensor experts(const Tensor& x, const Tensor& gate_up_weight, const Tensor& down_weight,
               const Tensor& index, const Tensor& weight, std::string_view activation,
               const CallOptions& options) {
  static const Operator<Tensor, const Tensor&, const Tensor&, const Tensor&, const Tensor&,
                        const Tensor&, std::string_view>
      op("tcmm::experts");
  return op(x, gate_up_weight, down_weight, index, weight, activation, options);
}

Tensor scaled_mm(const Tensor& a, const Tensor& b, const Tensor& scale_a, const Tensor& scale_b,
                 const OptionalTensor& bias, OptionalDtype out_dtype, bool fast_accumulate,
                 const CallOptions& options) {
  static const Operator<Tensor, const Tensor&, const Tensor&, const Tensor&, const Tensor&,
                        const OptionalTensor&, OptionalDtype, bool>
      op("tcmm::scaled_mm");
  return op(a, b, scale_a, scale_b, bias, out_dtype, fast_accumulate, options);
}

}  // namespace tcmm
