#include "ops/check/check.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "core/enumerators.h"
#include "core/error.h"
#include "plan/names.h"

namespace tcmm::ops {
namespace {

constexpr ScalarType to_scalar_type(Dtype dtype) {
  switch (dtype) {
    case Dtype::F16: return at::kHalf;
    case Dtype::BF16: return at::kBFloat16;
    case Dtype::F32: return at::kFloat;
    case Dtype::F64: return at::kDouble;
    case Dtype::I8: return at::kChar;
    case Dtype::U8: return at::kByte;
    case Dtype::I16: return at::kShort;
    case Dtype::I32: return at::kInt;
    case Dtype::I64: return at::kLong;
    case Dtype::C64: return at::kComplexFloat;
    case Dtype::C128: return at::kComplexDouble;
    case Dtype::Code8: return ScalarType::Undefined;  // Only `scaled_mm` takes codes
  }
  __builtin_unreachable();
}

void check_dtype(ScalarType type, const char* name, ScalarType input, ScalarType other) {
  if (type == input || type == other) return;
  refuse(name, " is ", dtype_name(type), ", but with ", dtype_name(input), " inputs",
         other == wide_dtype(input) ? "" : " and output", " it must be ", dtype_name(input),
         other == input ? "" : " or " + dtype_name(other));
}

void check_operand_dtype(const Tensor& operand, const char* name, const Call& call) {
  if (!operand.defined() || operand.scalar_type() == call.a.scalar_type()) return;
  refuse(call.names.a, " and ", name, " must have the same dtype, but ", call.names.a, " is ",
         dtype_name(call.a.scalar_type()), " and ", name, " is ",
         dtype_name(operand.scalar_type()));
}

ScalarType output_dtype(const Call& call) {
  check_operand_dtype(call.b, call.names.b, call);
  check_operand_dtype(call.up, call.names.up, call);
  const ScalarType input = call.a.scalar_type();
  const ScalarType wide = wide_dtype(input);
  ScalarType output = input;
  if (call.residual.defined()) {
    output = call.residual.scalar_type();
    check_dtype(output, call.names.residual, input, wide);
  }
  output = call.out_dtype.value_or(output);
  check_dtype(output, "the output dtype (out_dtype)", input, wide);
  if (call.addend.defined())
    check_dtype(call.addend.scalar_type(), call.names.addend, input, output);
  return output;
}

Coefficient to_coefficient(const Scalar& scalar, const char* name, Dtype input) {
  // Only tracing sees a symbolic value. Reading it would tie the graph to that value, so a
  // placeholder is returned.
  if (scalar.isSymbolic()) return {};
  const c10::complex<double> value = scalar.toComplexDouble();
  if (value.imag() != 0 && !is_complex(input)) {
    refuse(name, " is ", value, ", but with ", name_of(input), " inputs it must be real");
  }
  if (!is_integer(input)) return {value.real(), value.imag(), value.real() == 1 ? 1 : 0};
  // PyTorch's own operators drop the fraction too, but say nothing.
  const int64_t whole = scalar.toLong();
  if (value.real() != std::trunc(value.real())) {
    TORCH_WARN_ONCE("tcmm: ", name, " is ", value.real(), ", but with ", name_of(input),
                    " inputs it must be an integer, so ", whole, " is used");
  }
  return {static_cast<double>(whole), 0, whole};
}

Activation to_activation(const Call& call, Dtype input) {
  const Activation activation =
      call.activation ? parse_activation(*call.activation) : Activation::None;
  if ((call.activation || call.up.defined()) && (is_integer(input) || is_complex(input))) {
    refuse("an activation or a gate needs floating-point inputs, but ", call.names.a, " is ",
           name_of(input));
  }
  return activation;
}

}  // namespace

c10::SymDimVector product_shape(const Call& call) {
  const c10::SymIntArrayRef a = call.a.sym_sizes();
  const c10::SymIntArrayRef b = call.b.sym_sizes();
  const auto refuse_shapes = [&](const auto&... reason) {
    refuse("cannot multiply ", call.names.a, " of shape ", a, " by ", call.names.b, " of shape ", b,
           ": ", reason...);
  };
  if (a.empty() || b.empty()) refuse_shapes("both must be at least 1-D, and a 0-D tensor is not");
  const c10::SymInt& inner = b[b.size() == 1 ? 0 : b.size() - 2];
  if (!expect_equal(a.back(), inner)) {
    refuse_shapes("the inner sizes ", a.back(), " and ", inner, " must be equal");
  }

  c10::SymDimVector shape;
  for (size_t from_end = std::max(a.size(), b.size()); from_end > 2; --from_end) {
    const c10::SymInt in_a = from_end <= a.size() ? a[a.size() - from_end] : 1;
    const c10::SymInt in_b = from_end <= b.size() ? b[b.size() - from_end] : 1;
    const bool broadcasts_a = is_one(in_a);
    if (!broadcasts_a && !is_one(in_b) && !expect_equal(in_a, in_b)) {
      refuse_shapes("the batch sizes ", in_a, " and ", in_b, " must be equal, or 1 to broadcast");
    }
    shape.push_back(broadcasts_a ? in_b : in_a);
  }
  if (a.size() > 1) shape.push_back(a[a.size() - 2]);
  if (b.size() > 1) shape.push_back(b.back());
  return shape;
}

void check_broadcasts(const Tensor& tensor, const char* name, c10::SymIntArrayRef shape) {
  if (!tensor.defined()) return;
  const c10::SymIntArrayRef sizes = tensor.sym_sizes();
  const auto fits = [](const c10::SymInt& size, const c10::SymInt& target) {
    return is_one(size) || expect_equal(size, target);
  };
  if (sizes.size() > shape.size() ||
      !std::equal(sizes.rbegin(), sizes.rend(), shape.rbegin(), fits)) {
    refuse(name, " of shape ", sizes, " must broadcast to the result's shape ", shape);
  }
}

std::string dtype_name(ScalarType type) { return std::string(c10::getDtypeNames(type).first); }

Dtype to_dtype(ScalarType type) {
  for (const Dtype dtype : kEnumerators<Dtype>) {
    if (to_scalar_type(dtype) == type) return dtype;
  }
  std::string allowed;
  for (const Dtype dtype : kEnumerators<Dtype>) {
    if (dtype != Dtype::Code8) allowed += concat(allowed.empty() ? "" : ", ", name_of(dtype));
  }
  refuse("the dtype ", dtype_name(type), " is not supported; use one of ", allowed,
         c10::isFloat8Type(type) ? ", or call scaled_mm" : "");
}

ScalarType wide_dtype(ScalarType input) {
  if (input == at::kHalf || input == at::kBFloat16) return at::kFloat;
  return input == at::kChar || input == at::kByte ? at::kInt : input;
}

RequestedOptions parse_options(const CallOptions& options) {
  RequestedOptions parsed;
  if (options.precision) parsed.precision = parse_precision(*options.precision);
  parsed.allows_pytorch = options.kernel == "any";
  if (options.kernel && !parsed.allows_pytorch) parsed.kernel = parse_kernel(*options.kernel);
  parsed.batch_invariant = options.batch_invariant;
  return parsed;
}

void check_dense(const Tensor& tensor, const char* name) {
  if (!tensor.defined()) refuse(name, " must be a tensor, but is None");
  if (tensor.is_nested()) {
    refuse(name, " is a nested tensor, but must be dense (strided); pad it, or pass its values()");
  }
  if (tensor.layout() != at::kStrided) {
    refuse(name, " has the layout ", tensor.layout(),
           ", but must be dense (strided), not sparse or opaque; call to_dense() on it");
  }
}

void check_placement(const Tensor& tensor, const char* name, const Call& call) {
  check_dense(tensor, name);
  if (tensor.device() != call.a.device()) {
    refuse("all tensors must be on the same device, but ", call.names.a, " is on ", call.a.device(),
           " and ", name, " is on ", tensor.device());
  }
}

Tensor transposed_weight(const Tensor& x, const Tensor& weight, const char* name) {
  check_dense(x, "x");
  check_dense(weight, name);
  if (x.dim() == 0 || weight.dim() == 0 || weight.dim() > 2 ||
      !expect_equal(x.sym_size(-1), weight.sym_size(-1))) {
    refuse("x of shape ", x.sym_sizes(), " does not fit ", name, " of shape ", weight.sym_sizes(),
           ": they must be [..., in_features] and [out_features, in_features]");
  }
  return weight.t();
}

Checked check(const Call& call) {
  const ArgumentNames& names = call.names;
  check_dense(call.a, names.a);
  check_dense(call.b, names.b);
  for_each_input(
      call, [&](const Tensor& input, const char* name) { check_placement(input, name, call); });

  const Dtype input = to_dtype(call.a.scalar_type());
  Checked checked{.shape = product_shape(call),
                  .out_dtype = output_dtype(call),
                  .alpha = to_coefficient(call.alpha, "alpha", input),
                  .beta = to_coefficient(call.beta, "beta", input),
                  .activation = to_activation(call, input),
                  .options = parse_options(call.options)};
  checked.reads_addend = call.addend.defined() && !checked.beta.is_zero();

  if (call.up.defined() && !same_shape(call.up.sym_sizes(), call.b.sym_sizes())) {
    refuse(names.up, " of shape ", call.up.sym_sizes(), " must have the shape of ", names.b, ", ",
           call.b.sym_sizes());
  }
  check_broadcasts(call.addend, names.addend, checked.shape);
  check_broadcasts(call.residual, call.names.residual, checked.shape);
  return checked;
}

}  // namespace tcmm::ops
