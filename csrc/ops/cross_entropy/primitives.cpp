// The CPU, CUDA and Meta kernels of the loss's primitives.
#include "ops/cross_entropy/primitives.h"

#include <ATen/ops/_assert_async.h>
#include <torch/library.h>

#include "core/error.h"
#include "ops/backend/backend.h"
#include "ops/check/check.h"
#include "ops/cross_entropy/exponentials.h"
#include "ops/cross_entropy/rounded_product.h"
#include "ops/cross_entropy/softmax.h"
#include "ops/primitives/primitives.h"

namespace tcmm::ops {
namespace {

/// Half-precision rows of a multiple of this are 16-byte aligned.
constexpr int64_t kAlignedClasses = 8;

Tensor new_like(const Tensor& like, c10::SymIntArrayRef shape, ScalarType dtype) {
  return like.new_empty_symint(shape, like.options().dtype(dtype));
}

void check_primitive(const Loss& loss) {
  check_loss(loss);
  if (loss.x.dim() != 2 || loss.target.scalar_type() != at::kLong)
    refuse("a primitive takes a matrix x and an int64 target; linear_cross_entropy takes others");
  if (loss.x.is_meta()) return;
  const Tensor is_class = loss.target.ge(0).logical_and_(loss.target.lt(loss.weight.size(0)));
  at::_assert_async(is_class.logical_or_(loss.target.eq(loss.ignore_index)).all(),
                    "tcmm: a target is out of range: it is neither a class nor ignore_index");
}

void multiply_into(const Tensor& out, Call call, const Loss& loss) {
  call.out_dtype = out.scalar_type();
  call.options = loss.product_options();
  backend_of(out).compute(call, check(call), {out});
}

/// TMA stores only rows of whole 16-byte chunks, so the last few classes are a product of their
/// own.
void write_logits(const Loss& loss, const Tensor& logits) {
  const int64_t classes = loss.weight.size(0);
  const int64_t aligned = classes - classes % kAlignedClasses;
  for (const auto& [first, end] : {std::pair<int64_t, int64_t>(0, aligned), {aligned, classes}}) {
    if (first == end) continue;
    multiply_into(logits.slice(1, first, end),
                  {.a = loss.x,
                   .b = loss.weight.slice(0, first, end).t(),
                   .addend = loss.bias.defined() ? loss.bias.slice(0, first, end) : Tensor(),
                   .sequel = "cross-entropy"},
                  loss);
  }
}

/// Calls `visit(first token, count, buffer)` at least once. The chunks are few and about equal,
/// since each rewrites the whole gradient of the weight.
template <class Visit>
void for_each_chunk(const Loss& loss, const Visit& visit) {
  const int64_t tokens = loss.x.size(0);
  const int64_t pitch = loss.pitch().expect_int();
  const int64_t most = loss.logits_budget() / (pitch * loss.x.element_size());
  constexpr int64_t kTileRows = 128;
  const int64_t step = most < kTileRows ? 1 : kTileRows;
  const int64_t steps = std::max<int64_t>(ceil_div(tokens, step), 1);
  const int64_t chunks = ceil_div(steps, std::max<int64_t>(most / step, 1));
  const int64_t rows = ceil_div(steps, chunks) * step;
  const Tensor buffer = loss.x.new_empty({std::min(rows, tokens), pitch});
  for (int64_t first = 0; first == 0 || first < tokens; first += rows) {
    const int64_t count = std::min(rows, tokens - first);
    visit(first, count, buffer.narrow(0, 0, count));
  }
}

void write_losses_in_chunks(const Loss& loss, const Tensor& losses) {
  for_each_chunk(loss, [&](int64_t first, int64_t count, const Tensor& buffer) {
    const Loss part = loss.of_tokens(first, count);
    const Tensor part_losses = losses.narrow(0, first, count);
    if (try_exponentials(part, part_losses, buffer, {})) return;
    const Tensor logits = buffer.narrow(1, 0, loss.weight.size(0));
    write_logits(part, logits);
    write_losses(part, logits, part_losses, {});
  });
}

/// At least one of `slopes` and `kept_logits` is defined.
void write_losses_at_once(const Loss& loss, const Tensor& losses, const Tensor& slopes,
                          const Tensor& kept_logits) {
  if (slopes.defined() && try_exponentials(loss, losses, slopes, kept_logits)) return;
  const int64_t classes = loss.weight.size(0);
  Tensor logits = kept_logits;
  if (!kept_logits.defined() || classes % kAlignedClasses != 0) {
    logits = slopes.defined() ? slopes : loss.x.new_empty_symint({loss.x.size(0), loss.pitch()});
    logits = logits.narrow(1, 0, classes);
  }
  write_logits(loss, logits);
  if (kept_logits.defined() && !logits.is_same(kept_logits)) kept_logits.copy_(logits);
  write_losses(loss, logits, losses, slopes);
}

LossResult compute_loss(const Loss& loss, const LossForm& form) {
  check_primitive(loss);
  const Tensor& x = loss.x;
  const Tensor losses = new_like(x, {x.sym_size(0)}, at::kFloat);
  Tensor slopes;
  Tensor logits;
  if (form.keeps_slopes) slopes = x.new_empty_symint({x.sym_size(0), loss.pitch()});
  if (form.keeps_logits) logits = x.new_empty_symint({x.sym_size(0), loss.weight.sym_size(0)});
  if (!x.is_meta()) {
    form.keeps_slopes || form.keeps_logits ? write_losses_at_once(loss, losses, slopes, logits)
                                           : write_losses_in_chunks(loss, losses);
  }
  const auto or_empty = [&](const Tensor& kept) {
    return kept.defined() ? kept : x.new_empty({0});
  };
  return {form.summed ? losses.sum() : losses, or_empty(slopes), or_empty(logits)};
}

void write_gradients(const Loss& loss, const Tensor& ratios, PerLossInput<bool> wanted,
                     const Tensor& losses, const PerLossInput<Tensor>& gradients) {
  const double alpha = 1 / loss.slope_scale();
  for_each_chunk(loss, [&](int64_t first, int64_t count, const Tensor& buffer) {
    const Loss part = loss.of_tokens(first, count);
    const Tensor slopes = buffer.narrow(1, 0, loss.weight.size(0));
    write_losses_at_once(part, losses.narrow(0, first, count), buffer, {});

    const Tensor factors = loss.row_factors(buffer);
    const Tensor shares = optional_product(
        factors, ratios.defined() ? ratios.narrow(0, first, count).unsqueeze(1) : ratios);
    const auto add_over_tokens = [&](const Tensor& sum, Tensor rows) {
      if (shares.defined()) rows = rounded_product(rows, shares, rows.scalar_type());
      const Call call{
          .a = slopes.t(), .b = rows, .addend = sum, .beta = first == 0 ? 0 : 1, .alpha = alpha};
      multiply_into(sum, call, loss);
    };
    if (wanted[0]) {
      const Tensor of_x = gradients[0].narrow(0, first, count);
      multiply_into(of_x, {.a = slopes, .b = loss.weight, .alpha = alpha}, loss);
      if (factors.defined()) of_x.mul_(factors);
    }
    if (wanted[1]) add_over_tokens(gradients[1], part.x);
    if (wanted[2]) add_over_tokens(gradients[2].unsqueeze(1), loss.x.new_ones({count, 1}));
  });
}

std::tuple<Tensor, Tensor, Tensor, Tensor> compute_loss_gradients(
    const Tensor& x, const Tensor& weight, const Tensor& target, const OptionalTensor& bias,
    const OptionalTensor& ratios, PerLossInput<bool> wanted, int64_t ignore_index,
    double label_smoothing, std::optional<double> softcap, OptionalName precision,
    OptionalName kernel, OptionalFlag batch_invariant) {
  const CallOptions options{precision, kernel, batch_invariant};
  const Loss loss{x,       weight, target, or_undefined(bias), ignore_index, label_smoothing,
                  softcap, options};
  check_primitive(loss);
  const auto allocate = [&](bool is_wanted, c10::SymIntArrayRef shape) {
    const ScalarType dtype = wide_dtype(x.scalar_type());
    return is_wanted ? new_like(x, shape, dtype) : new_like(x, {0}, dtype);
  };
  const Tensor losses = new_like(x, {x.sym_size(0)}, at::kFloat);
  const PerLossInput<Tensor> gradients{allocate(wanted[0], x.sym_sizes()),
                                       allocate(wanted[1], weight.sym_sizes()),
                                       allocate(wanted[2], {weight.sym_size(0)})};
  if (!x.is_meta()) write_gradients(loss, or_undefined(ratios), wanted, losses, gradients);
  return {losses, gradients[0], gradients[1], gradients[2]};
}

void register_loss_kernels(torch::Library& library) {
  library.impl("_cross_entropy", &with_loss_schema<compute_loss>);
  library.impl("_cross_entropy_gradients", &compute_loss_gradients);
}

}  // namespace

LossResult dispatch_loss(const Loss& loss, const LossForm& form) {
  static const auto handle =
      find_operator<decltype(with_loss_schema<compute_loss>)>("tcmm::_cross_entropy");
  const auto& [precision, kernel, batch_invariant] = loss.options;
  return handle.call(loss.x, loss.weight, loss.target, or_none(loss.bias), form.summed,
                     form.keeps_slopes, form.keeps_logits, loss.ignore_index, loss.label_smoothing,
                     loss.softcap, precision, kernel, batch_invariant);
}

std::pair<Tensor, PerLossInput<Tensor>> dispatch_loss_gradients(const Loss& loss,
                                                                const Tensor& ratios,
                                                                PerLossInput<bool> wanted) {
  static const auto handle =
      find_operator<decltype(compute_loss_gradients)>("tcmm::_cross_entropy_gradients");
  const auto& [precision, kernel, batch_invariant] = loss.options;
  const auto [losses, of_x, of_weight, of_bias] = handle.call(
      loss.x, loss.weight, loss.target, or_none(loss.bias), or_none(ratios), wanted,
      loss.ignore_index, loss.label_smoothing, loss.softcap, precision, kernel, batch_invariant);
  return {losses, {of_x, of_weight, of_bias}};
}

TORCH_LIBRARY_IMPL(tcmm, CPU, library) { register_loss_kernels(library); }
TORCH_LIBRARY_IMPL(tcmm, CUDA, library) { register_loss_kernels(library); }
TORCH_LIBRARY_IMPL(tcmm, Meta, library) { register_loss_kernels(library); }

}  // namespace tcmm::ops
