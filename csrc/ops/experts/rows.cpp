#include "ops/experts/rows.h"

#include <ATen/OpMathType.h>
#include <torch/library.h>

#include "core/error.h"
#include "core/groups.h"
#include "ops/backend/cuda.h"
#include "ops/check/check.h"
#include "ops/check/memory.h"
#include "ops/experts/by_aten.h"
#include "ops/primitives/primitives.h"
#include "plan/names.h"

namespace tcmm::ops {
namespace {

Tensor as_array(const Tensor& tensor, const char* name) {
  if (!tensor.defined()) return {};
  check_storage(tensor, name);
  return tensor.contiguous();
}

/// Checked slots, for values of one dtype and width.
class SlotTensors {
 public:
  /// `values` has a row for each token, or else for each slot.
  SlotTensors(const Tensor& rows, const Tensor& weight, const Tensor& values, bool by_token)
      : values_(values) {
    if (rows.dim() != 2 || rows.scalar_type() != at::kInt || rows.device() != values.device() ||
        values.dim() != 2 || !values.is_floating_point() ||
        !expect_equal(values.sym_size(0), by_token ? rows.sym_size(0) : rows.sym_numel())) {
      refuse("rows of shape ", rows.sym_sizes(), " are not a routing of values of shape ",
             values.sym_sizes());
    }
    if (weight.defined()) check_routing_weight(weight, rows, values);
    if (values.is_meta()) return;
    check_storage(values, "x");
    rows_ = as_array(rows, "rows");
    weight_ = as_array(weight, "weight");
  }

  bool need_aten() const {
    if (values_.is_meta()) return false;
    return !values_.is_cuda() || values_.scalar_type() == at::kDouble ||
           values_.size(1) * values_.element_size() % kLineAlignment != 0;
  }

  routing::Slots describe() const {
    return {.rows = rows_.const_data_ptr<int32_t>(),
            .weights = weight_.defined() ? weight_.const_data_ptr() : nullptr,
            .has_wide_weights = weight_.defined() && weight_.scalar_type() == at::kFloat,
            .tokens = rows_.size(0),
            .per_token = static_cast<int>(rows_.size(1)),
            .width = values_.size(1),
            .dtype = to_dtype(values_.scalar_type())};
  }

 private:
  Tensor values_;
  Tensor rows_;
  Tensor weight_;
};

std::tuple<Tensor, Tensor> route(const Tensor& index, c10::SymInt experts) {
  check_expert_index(index);
  if (TORCH_STATICALLY_KNOWN_TRUE(experts.max(index.sym_numel()).sym_gt(kRaggedExtent)))
    refuse("the numbers of experts and of indices may each be at most ", kRaggedExtent);
  if (index.is_cpu()) return route_by_aten(as_array(index, "index"), experts.expect_int());
  const Tensor ends = index.new_empty_symint({std::move(experts)}, at::kInt);
  const Tensor rows = index.new_empty_symint(index.sym_sizes(), at::kInt);
  if (index.is_meta()) return {ends, rows};
  const Tensor indices = as_array(index, "index").to(at::kLong);
  launch_job(routing::Sort{indices.const_data_ptr<int64_t>(), ends.mutable_data_ptr<int32_t>(),
                           rows.mutable_data_ptr<int32_t>(), static_cast<int>(rows.numel()),
                           static_cast<int>(ends.numel())},
             index.get_device());
  return {ends, rows};
}

/// `Job` is routing::Spread or routing::Sum.
template <class Job>
Tensor move_rows(const Tensor& in, const Tensor& rows, const OptionalTensor& weight) {
  constexpr bool kSpreads = std::is_same_v<Job, routing::Spread>;
  const SlotTensors slots(rows, or_undefined(weight), in, /*by_token=*/kSpreads);
  if (slots.need_aten())
    return (kSpreads ? spread_by_aten : sum_by_aten)(in, rows, or_undefined(weight)).contiguous();
  Tensor out =
      in.new_empty_symint({kSpreads ? rows.sym_numel() : rows.sym_size(0), in.sym_size(1)});
  if (in.is_meta()) return out;
  const Tensor array = as_aligned_array(in, "x");
  launch_job(Job{slots.describe(), array.const_data_ptr(), out.mutable_data_ptr()},
             in.get_device());
  return out;
}

ExpertSlopes expert_slopes(const Tensor& grad, const Tensor& z, const Tensor& rows,
                           const Tensor& weight, std::string_view activation) {
  const SlotTensors slots(rows, weight, grad, /*by_token=*/false);
  if (z.scalar_type() != grad.scalar_type() || z.device() != grad.device() ||
      !same_shape(z.sym_sizes(), {grad.sym_size(0), grad.sym_size(1) * 2})) {
    refuse("preactivation must be like the product, but twice as wide");
  }
  const Activation function = parse_activation(activation);
  if (slots.need_aten()) {
    const auto [z_grad, weighted, weight_grad] = slopes_by_aten(grad, z, rows, weight, function);
    return {z_grad.contiguous(), weighted.contiguous(), weight_grad.contiguous()};
  }
  const Tensor z_grad = z.new_empty_symint(z.sym_sizes());
  const Tensor weighted = z.new_empty_symint(grad.sym_sizes());
  const Tensor weight_grad =
      z.new_empty_symint(rows.sym_sizes(), at::toOpMathType(z.scalar_type()));
  if (z.is_meta()) return {z_grad, weighted, weight_grad};
  const Tensor grad_array = as_aligned_array(grad, "the gradient");
  const Tensor z_array = as_aligned_array(z, "preactivation");
  launch_job(routing::Slopes{slots.describe(), function, grad_array.const_data_ptr(),
                             z_array.const_data_ptr(), z_grad.mutable_data_ptr(),
                             weighted.mutable_data_ptr(), weight_grad.mutable_data_ptr<float>()},
             z.get_device());
  return {z_grad, weighted, weight_grad};
}

void register_row_kernels(torch::Library& library) {
  library.impl("_route", &route);
  library.impl("_spread_rows", &move_rows<routing::Spread>);
  library.impl("_sum_rows", &move_rows<routing::Sum>);
  library.impl("_expert_slopes", &expert_slopes);
}

using MoveSignature = decltype(move_rows<routing::Sum>);

}  // namespace

void check_expert_index(const Tensor& index) {
  check_dense(index, "index");
  if (index.dim() != 2 || !at::isIntegralType(index.scalar_type(), /*includeBool=*/false)) {
    refuse("index must be a [tokens, k] tensor of integers, but is ",
           dtype_name(index.scalar_type()), " of shape ", index.sym_sizes());
  }
}

void check_routing_weight(const Tensor& weight, const Tensor& slots, const Tensor& values) {
  check_placement(weight, "weight", {.a = values, .b = values, .names = {.a = "x", .b = "x"}});
  if (!same_shape(weight.sym_sizes(), slots.sym_sizes()))
    refuse("weight of shape ", weight.sym_sizes(), " must have index's shape ", slots.sym_sizes());
  if (weight.scalar_type() != values.scalar_type() && weight.scalar_type() != at::kFloat) {
    refuse("weight is ", dtype_name(weight.scalar_type()),
           ", but must be float32 or have the dtype of x");
  }
}

std::tuple<Tensor, Tensor> dispatch_route(const Tensor& index, const c10::SymInt& experts) {
  static const auto handle = find_operator<decltype(route)>("tcmm::_route");
  return handle.call(index, experts);
}

Tensor dispatch_spread(const Tensor& x, const Tensor& rows, const Tensor& weight) {
  static const auto handle = find_operator<MoveSignature>("tcmm::_spread_rows");
  return handle.call(x, rows, or_none(weight));
}

Tensor dispatch_sum(const Tensor& y, const Tensor& rows, const Tensor& weight) {
  static const auto handle = find_operator<MoveSignature>("tcmm::_sum_rows");
  return handle.call(y, rows, or_none(weight));
}

ExpertSlopes dispatch_slopes(const Tensor& grad, const Tensor& z, const Tensor& rows,
                             const Tensor& weight, std::string_view activation) {
  static const auto handle = find_operator<decltype(expert_slopes)>("tcmm::_expert_slopes");
  return handle.call(grad, z, rows, weight, activation);
}

TORCH_LIBRARY_IMPL(tcmm, CPU, library) { register_row_kernels(library); }
TORCH_LIBRARY_IMPL(tcmm, CUDA, library) { register_row_kernels(library); }
TORCH_LIBRARY_IMPL(tcmm, Meta, library) { register_row_kernels(library); }

}  // namespace tcmm::ops
