#include "ops/backend/cuda.h"
#include "ops/backend/describe.h"
#include "ops/backend/settings.h"
#include "ops/recording/recording.h"
#include "ops/scaled/product.h"
#include "plan/scaled.h"

namespace tcmm::ops {
namespace {

/// `k_dim` is the dimension of the operand that is summed. Nothing if each k has its own scale.
std::optional<Scale> scale_of(const Tensor& scale, const Tensor& operand, int64_t k_dim) {
  const auto entries = [&](int64_t dim) { return scale.dim() == 2 ? scale.size(dim) : 1; };
  if (entries(k_dim) > ceil_div(operand.size(k_dim), kScaleBlock)) return std::nullopt;
  const int64_t rows = entries(1 - k_dim);
  const Matrix factors = broadcast_matrix(scale, Dtype::F32);
  const ScalarType dtype = operand.scalar_type();
  return Scale{.factors = k_dim == 1 ? factors : factors.transposed(),
               .row_bits = rows > 1 && rows == operand.size(1 - k_dim) ? 0 : kScaleBlockBits,
               .code = dtype == at::kChar          ? Code::Int8
                       : dtype == at::kFloat8_e5m2 ? Code::E5M2
                                                   : Code::E4M3};
}

bool varies_along(const Tensor& scale, int64_t dim) {
  return scale.dim() == 2 && scale.size(dim) > 1;
}

}  // namespace

std::optional<Outcome> run_on_codes(const ScaledCall& scaled, const Checked& checked,
                                    const Tensor& out) {
  const Call& call = scaled.call;
  const std::optional<Scale> a_scale = scale_of(scaled.scale_a, call.a, 1);
  const std::optional<Scale> b_scale = scale_of(scaled.scale_b, call.b, 0);
  if (!a_scale || !b_scale) return std::nullopt;
  Problem problem{.m = out.size(0),
                  .n = out.size(1),
                  .k = call.a.size(1),
                  .a = strided_matrix(call.a, Dtype::Code8, /*is_written=*/false),
                  .b = strided_matrix(call.b, Dtype::Code8, /*is_written=*/false),
                  .out = strided_matrix(out, to_dtype(checked.out_dtype), /*is_written=*/true),
                  .options = resolve_options(checked.options, call.a.scalar_type())};
  if (checked.reads_addend)
    problem.epilogue.addend = broadcast_matrix(call.addend, to_dtype(call.addend.scalar_type()));
  const bool varies_along_k = varies_along(scaled.scale_a, 1) || varies_along(scaled.scale_b, 0);
  const ScaledProblem whole{problem,
                            *a_scale,
                            *b_scale,
                            varies_along_k,
                            scaled.fast_accumulate,
                            scaled.scale_b.numel() > 1};
  const std::optional<Plan> plan =
      plan_and_launch([&](const Gpu& gpu) { return plan_scaled(whole, gpu); }, out.get_device());
  if (!plan) return std::nullopt;
  return is_recording() ? Outcome{report(*plan)} : Outcome{};
}

}  // namespace tcmm::ops
