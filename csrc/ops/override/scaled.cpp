#include "ops/override/scaled.h"

#include "core/error.h"
#include "core/scales.h"
#include "ops/backend/cuda.h"
#include "ops/backend/settings.h"
#include "ops/check/memory.h"
#include "ops/scaled/product.h"
#include "plan/known_gpus.h"

namespace tcmm::ops {
namespace {

/// The numbers of `torch.nn.functional.ScalingType`.
enum AtenRecipe : uint8_t { kTensorWise = 0, kRowWise = 1, kLineSpans = 4, kSquareBlocks = 5 };

/// From the three arguments that `_scaled_mm_v2` has for an operand, whose dimension `k_dim` is
/// summed.
Tensor scale_by_recipe(Form::Arguments three, const Tensor& operand, int64_t k_dim) {
  const std::vector<Tensor> scales = three[0].toTensorVector();
  const std::vector<int64_t> recipes = three[1].toIntVector();
  const bool is_swizzled = std::ranges::any_of(three[2].toIntVector(), std::identity());
  if (scales.size() == 1 && recipes.size() == 1 && !is_swizzled && operand.dim() == 2) {
    const Tensor& scale = scales[0];
    const int64_t recipe = recipes[0];
    const int64_t rows = operand.size(1 - k_dim);
    const int64_t spans = ceil_div(operand.size(k_dim), kScaleBlock);
    const auto oriented = [&](const Tensor& by_rows) { return k_dim == 1 ? by_rows : by_rows.t(); };
    if (recipe == kTensorWise && scale.numel() == 1) return scale.reshape({});
    if (recipe == kRowWise && scale.numel() == rows) return oriented(scale.reshape({rows, 1}));
    if (recipe == kLineSpans && scale.sizes() == at::IntArrayRef{rows, spans})
      return oriented(scale);
    if (recipe == kSquareBlocks &&
        scale.sizes() == at::IntArrayRef{round_up(spans, 4), ceil_div(rows, kScaleBlock)}) {
      return oriented(scale.narrow(0, 0, spans).t());
    }
  }
  refuse("tcmm takes tensor, row, 1x128 and 128x128 scales, in the shapes of their recipes");
}

ScaledCall scaled_call_of(const Form& form, Form::Arguments arguments, const Call& call) {
  ScaledCall scaled{.call = call};
  if (form.product.kind == AtenProduct::Kind::Scaled) {
    scaled.scale_a = arguments[2].toTensor();
    scaled.scale_b = arguments[3].toTensor();
    scaled.fast_accumulate = arguments[7].toBool();
    return scaled;
  }
  if (!arguments[10].toIntList().empty()) refuse("tcmm takes no contraction_dim");
  scaled.scale_a = scale_by_recipe(arguments.slice(2, 3), call.a, 1);
  scaled.scale_b = scale_by_recipe(arguments.slice(5, 3), call.b, 0);
  scaled.fast_accumulate = arguments[11].toBool();
  return scaled;
}

}  // namespace

Tensor run_aten_scaled(const Form& form, Form::Arguments arguments, const Call& call,
                       Outcome& outcome) {
  ScaledCall scaled = scaled_call_of(form, arguments, call);
  const Tensor given = form.destination(arguments);
  // Unlike ours, their result is fp8 by default.
  scaled.call.out_dtype = call.out_dtype.value_or((given.defined() ? given : call.a).scalar_type());
  const Checked checked = check_scaled(scaled);
  const Options options = resolve_options({}, call.a.scalar_type());
  const bool needs_tcmm = options.kernel || options.batch_invariant;
  if (!needs_tcmm && !was_timed(usable_gpu(call.a.get_device()))) {
    outcome.why_pytorch = "tcmm's fp8 kernels were not timed on this GPU and build";
    return {};
  }

  if (given.defined() && (given.is_alias_of(scaled.scale_a) || given.is_alias_of(scaled.scale_b)))
    refuse("out shares its memory with a scale");
  Tensor out = form.result(given, call, checked);
  check_storage(out, "out");
  if (std::optional<Outcome> ran = run_on_codes(scaled, checked, out)) {
    outcome = *std::move(ran);
  } else {
    run_widened(scaled, checked, out);
  }
  return out;
}

}  // namespace tcmm::ops
