#include "ops/experts/by_aten.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/searchsorted.h>
#include <ATen/ops/where.h>

#include "core/error.h"
#include "ops/activation.h"

namespace tcmm::ops {
namespace {

/// Skipped slots included.
Tensor places_of(const Tensor& rows) {
  return at::where(rows.lt(0), rows.bitwise_not(), rows).flatten().to(at::kLong);
}

Tensor widened(const Tensor& tensor) { return tensor.to(at::toOpMathType(tensor.scalar_type())); }

/// From (T, k, ...) to the sorted order.
Tensor sorted(const Tensor& by_slot, const Tensor& rows) {
  const Tensor flat = by_slot.flatten(0, 1);
  return flat.new_zeros_symint(flat.sym_sizes()).index_copy(0, places_of(rows), flat);
}

/// From the sorted order to (T, k, width), with zeros for skipped slots.
Tensor unsorted(const Tensor& by_row, const Tensor& rows) {
  return by_row.index_select(0, places_of(rows))
      .view_symint({rows.sym_size(0), rows.sym_size(1), by_row.sym_size(1)})
      .masked_fill(rows.lt(0).unsqueeze(2), 0);
}

/// (T, k, 1). A skipped slot's weight may be NaN.
Tensor factors_of(const Tensor& weight, const Tensor& rows) {
  return widened(weight).masked_fill(rows.lt(0), 0).unsqueeze(2);
}

}  // namespace

std::tuple<Tensor, Tensor> route_by_aten(const Tensor& index, int64_t experts) {
  if (index.lt(0).any().item<bool>()) refuse("an expert's index is negative");
  const Tensor buckets = index.flatten().to(at::kLong).clamp_max(experts);
  const auto [in_order, slots] = buckets.sort(std::optional(true), 0, /*descending=*/false);
  const Tensor places = slots.argsort().to(at::kInt);
  return {at::searchsorted(in_order, at::arange(experts, buckets.options()), /*out_int32=*/true,
                           /*right=*/true),
          at::where(buckets.lt(experts), places, places.bitwise_not()).view(index.sizes())};
}

Tensor spread_by_aten(const Tensor& x, const Tensor& rows, const Tensor& weight) {
  Tensor copies = x.unsqueeze(1).expand({-1, rows.size(1), -1});
  if (weight.defined()) copies = copies.mul(factors_of(weight, rows)).to(x.scalar_type());
  return sorted(copies.masked_fill(rows.lt(0).unsqueeze(2), 0), rows);
}

Tensor sum_by_aten(const Tensor& y, const Tensor& rows, const Tensor& weight) {
  Tensor terms = widened(unsorted(y, rows));
  if (weight.defined()) terms = terms.mul(factors_of(weight, rows));
  // ATen's own sum may order its terms by the number of tokens.
  Tensor sum = terms.new_zeros({rows.size(0), y.size(1)});
  for (const Tensor& term : terms.unbind(1)) sum.add_(term);
  return sum.to(y.scalar_type());
}

ExpertSlopes slopes_by_aten(const Tensor& grad, const Tensor& z, const Tensor& rows,
                            const Tensor& weight, Activation activation) {
  const Tensor skipped = sorted(rows.lt(0).unsqueeze(2), rows);
  const auto live = [&](const Tensor& tensor) { return widened(tensor).masked_fill(skipped, 0); };
  const c10::SymInt width = grad.sym_size(1);
  const Tensor gate = live(z.narrow_symint(1, 0, width));
  const Tensor up = live(z.narrow_symint(1, width, width));
  const Tensor factors = sorted(factors_of(weight, rows), rows);
  const Tensor scaled = live(grad).mul(factors);
  const Tensor activated = activate(activation, gate);
  const Tensor value = activated.mul(up);
  const Tensor z_grad =
      at::cat({times_slope(activation, scaled.mul(up), gate), scaled.mul(activated)}, 1);
  return {z_grad.to(z.scalar_type()), value.mul(factors).to(z.scalar_type()),
          unsorted(live(grad).mul(value).sum(1, /*keepdim=*/true), rows).squeeze(2)};
}

Tensor dots_by_aten(const Tensor& x, const Tensor& y, const Tensor& rows) {
  return widened(x).unsqueeze(1).mul(unsorted(y, rows)).sum(2).masked_fill(rows.lt(0), 0);
}

}  // namespace tcmm::ops
