#include "plan/scaled.h"

#include "plan/planner.h"

namespace tcmm {
namespace {

Scaling scaling_of(const ScaledProblem& scaled) {
  if (!scaled.varies_along_k) return Scaling::AfterSum;
  return scaled.b_scale.row_bits > 0 ? Scaling::Blocks : Scaling::Lines;
}

Span span_of(const ScaledProblem& scaled, Scaling scaling) {
  constexpr int64_t kLongestInInt32 = (1 << 17) - 1;  // A term is at most 2^14
  if (scaling != Scaling::AfterSum) return Span::KTile;
  if (scaled.a_scale.code == Code::Int8)
    return scaled.problem.k <= kLongestInInt32 ? Span::WholeInt32 : Span::KTile;
  const bool is_fast = scaled.fast_accumulate && !scaled.problem.options.batch_invariant;
  return is_fast ? Span::Whole : Span::KTile;
}

}  // namespace

Pass make_scaled_pass(const ScaledProblem& scaled) {
  constexpr int kWholeSpanBits = 31 - kScaleBlockBits;
  Problem problem = scaled.problem;
  problem.options.precision = Precision::Fp8;
  Pass pass = pass_as_given(problem);
  Task& task = pass.task;
  task.scaling = scaling_of(scaled);
  task.span = span_of(scaled, task.scaling);
  task.has_other_codes = scaled.a_scale.code != Code::E4M3 || scaled.b_scale.code != Code::E4M3;
  pass.scales = {.a = scaled.a_scale,
                 .b = scaled.b_scale,
                 .scaling = task.scaling,
                 .b_varies = scaled.b_varies,
                 .span_bits = task.span == Span::WholeInt32 ? kWholeSpanBits : 0};
  return pass;
}

std::optional<Plan> plan_scaled(const ScaledProblem& scaled, const Gpu& gpu) {
  if ((scaled.a_scale.code == Code::Int8) != (scaled.b_scale.code == Code::Int8))
    return std::nullopt;
  return plan_in_one_pass(make_scaled_pass(scaled), gpu);
}

}  // namespace tcmm
