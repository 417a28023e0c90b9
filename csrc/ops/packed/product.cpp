// The kernels of `_packed_product`.
#include "ops/packed/product.h"

#include <torch/library.h>

#include "core/error.h"
#include "ops/backend/backend.h"
#include "ops/backend/cuda.h"
#include "ops/backend/describe.h"
#include "ops/backend/settings.h"
#include "ops/check/memory.h"
#include "ops/primitives/primitives.h"
#include "ops/recording/recording.h"
#include "plan/names.h"
#include "plan/packed.h"

namespace tcmm::ops {
namespace {

/// `columns` are those of the result.
Checked check_call(const PackedCall& packed, int64_t columns) {
  const auto& [x, weight, bias, activation, transposed, options] = packed;
  const Call call{.a = x, .names = {.a = "x"}};
  check_dense(x, "x");
  check_placement(weight.codes, "the packed weight", call);
  check_placement(weight.scales, "the packed weight", call);
  const int64_t terms = transposed ? weight.out_features : weight.in_features;
  const ScalarType dtype = weight.scales.scalar_type();
  if (x.dim() == 0 || !expect_equal(x.sym_size(-1), terms) || x.scalar_type() != dtype) {
    refuse("x is ", dtype_name(x.scalar_type()), " of shape ", x.sym_sizes(),
           ", but this weight needs ", dtype_name(dtype), " of shape [..., ", terms, "]");
  }
  if (bias.defined()) {
    check_placement(bias, "bias", call);
    if (bias.scalar_type() != dtype || !same_shape(bias.sym_sizes(), {columns}))
      refuse("bias must be ", dtype_name(dtype), " of shape [", columns, "]");
  }
  check_storage(x, "x");
  check_storage(bias, "bias");
  Checked checked{.shape = c10::SymDimVector(x.sym_sizes()),
                  .out_dtype = dtype,
                  .reads_addend = bias.defined(),
                  .activation = activation ? parse_activation(*activation) : Activation::None,
                  .options = parse_options(options)};
  checked.shape.back() = columns;
  return checked;
}

/// A view, where the strides allow one.
Tensor rows_of(const Tensor& tensor) {
  if (tensor.dim() == 2) return tensor;
  const at::IntArrayRef sizes = tensor.sizes();
  return tensor.reshape({c10::multiply_integers(sizes.begin(), sizes.end() - 1), sizes.back()});
}

/// `call` has no `b` yet. Returns false, having written nothing, if no kernel decodes the weight.
bool try_decoding(Call call, const Checked& checked, const PackedWeights& weights,
                  const Tensor& out) {
  const Dtype dtype = to_dtype(checked.out_dtype);
  const int64_t columns = out.size(-1);
  const Problem problem{
      .m = call.a.size(0),
      .n = columns,
      .k = call.a.size(1),
      .a = strided_matrix(call.a, dtype, /*is_written=*/false),
      .out = row_major(out.mutable_data_ptr(), dtype, call.a.size(0), columns, {}),
      .epilogue = {.addend = checked.reads_addend ? broadcast_matrix(call.addend, dtype) : Matrix{},
                   .activation = checked.activation},
      .options = resolve_options(checked.options, checked.out_dtype)};
  const std::optional<Plan> plan = plan_and_launch(
      [&](const Gpu& gpu) { return plan_packed(problem, weights, gpu); }, out.get_device());
  if (plan && is_recording()) {
    const std::string sequel =
        concat(name_of(weights.parts[0].format), " weight",
               weights.starts[1] == PackedWeights::kAbsent ? "" : "s, joined");
    call.b = out.new_empty({}).expand({problem.k, columns});
    call.sequel = sequel;
    record_direct_call(call, checked, {out}, {report(*plan)});
  }
  return plan.has_value();
}

Tensor packed_product(const PackedCall& packed) {
  const PackedWeight layout = check_packed(packed.weight);
  const Checked checked = check_call(
      packed, packed.transposed ? packed.weight.in_features : packed.weight.out_features);
  if (packed.x.is_meta()) return packed.x.new_empty_symint(checked.shape);
  const Backend& backend = backend_of(packed.x);
  Tensor out = backend.allocate(checked.shape, checked.out_dtype, packed.x);
  const PackedOperand weight(packed.weight, layout);
  Call call{.a = rows_of(packed.x),
            .addend = packed.bias,
            .activation = packed.activation,
            .options = packed.options};
  if (out.is_cuda() && !packed.transposed &&
      try_decoding(call, checked, {{weight.described()}}, out))
    return out;

  call.b = packed.transposed ? weight.expanded() : weight.expanded().t();
  backend.compute(call, check(call), {rows_of(out)});
  return out;
}

/// Layers that share an input, side by side. Only the compile backend calls it.
Tensor joined_packed_product(const Tensor& x, at::TensorList codes, at::TensorList scales,
                             const OptionalTensor& bias, std::string_view format,
                             at::IntArrayRef out_features, int64_t in_features,
                             std::optional<int64_t> group_size, int64_t layout,
                             OptionalName precision, OptionalName kernel,
                             OptionalFlag batch_invariant) {
  const size_t count = out_features.size();
  if (count == 0 || count > PackedWeights::kMost || codes.size() != count || scales.size() != count)
    refuse("a joined product takes 1 to ", PackedWeights::kMost, " packed weights");
  const int64_t columns = c10::sum_integers(out_features);
  const CallOptions options{precision, kernel, batch_invariant};
  std::vector<PackedCall> calls;
  Checked checked;
  for (size_t part = 0; part < count; ++part) {
    calls.push_back({.x = x,
                     .weight = {codes[part], scales[part], format, out_features[part], in_features,
                                group_size, layout},
                     .bias = or_undefined(bias),
                     .options = options});
    check_packed(calls.back().weight);
    checked = check_call(calls.back(), columns);
    if (out_features[part] % PackedWeight::kSide != 0 || columns > kMaxExtent)
      refuse("each joined weight must have a multiple of ", PackedWeight::kSide, " rows");
  }
  Tensor out = x.new_empty_symint(checked.shape);
  if (out.is_meta()) return out;

  std::vector<PackedOperand> operands;
  PackedWeights weights;
  for (int start = 0, part = 0; const PackedCall& call : calls) {
    weights.parts[part] = operands.emplace_back(call.weight, check_packed(call.weight)).described();
    weights.starts[part++] =
        std::exchange(start, start + static_cast<int>(call.weight.out_features));
  }
  const Call whole{.a = rows_of(x), .addend = or_undefined(bias), .options = options};
  if (out.is_cuda() && try_decoding(whole, checked, weights, out)) return out;
  for (size_t part = 0; part < count; ++part) {
    const auto own = [&](const Tensor& all) {
      return all.narrow(-1, weights.starts[part], out_features[part]);
    };
    if (bias) calls[part].bias = own(*bias);
    own(out).copy_(packed_product(calls[part]));
  }
  return out;
}

void register_packed_kernel(torch::Library& library) {
  library.impl("_joined_packed_product", &joined_packed_product);
  library.impl("_packed_product", &with_packed_schema<packed_product>);
}

}  // namespace

Tensor dispatch_packed(const PackedCall& call) {
  static const auto handle =
      find_operator<decltype(with_packed_schema<packed_product>)>("tcmm::_packed_product");
  const auto& [codes, scales, format, rows, columns, group_size, layout] = call.weight;
  const auto& [precision, kernel, batch_invariant] = call.options;
  return handle.call(call.x, codes, scales, or_none(call.bias), format, rows, columns, group_size,
                     layout, call.activation, call.transposed, precision, kernel, batch_invariant);
}

TORCH_LIBRARY_IMPL(tcmm, CPU, library) { register_packed_kernel(library); }
TORCH_LIBRARY_IMPL(tcmm, CUDA, library) { register_packed_kernel(library); }
TORCH_LIBRARY_IMPL(tcmm, Meta, library) { register_packed_kernel(library); }

}  // namespace tcmm::ops
