#include "ops/backend/explain.h"

#include "core/error.h"
#include "ops/backend/handover.h"
#include "ops/backend/lazy.h"
#include "plan/planner.h"
#include "plan/ranking.h"

namespace tcmm::ops {
namespace {

const char* why_a_layer_hands_over(const Call& call, const Checked& checked, const Plan& plan) {
  return has_pytorch_form(call, checked) ? why_pytorch_runs(plan, call.a.scalar_type()) : nullptr;
}

Report report_of_pytorch(const Description& description, const char* reason) {
  const Problem& problem = description.first();
  const bool uses_tf32 = problem.options.precision == Precision::Tf32 &&
                         (problem.a.dtype == Dtype::F32 || problem.a.dtype == Dtype::C64);
  return {.kernel = "PyTorch",
          .config = "PyTorch",
          .precision = std::string(name_of(uses_tf32 ? Precision::Tf32 : Precision::Ieee)),
          .shape = {problem.batch.count() * description.problem_count(), problem.m, problem.n,
                    problem.k},
          .reason = reason};
}

}  // namespace

Report report_of_call(const Call& call, const Checked& checked, const Description& description,
                      const Plan& first) {
  Report result = report(first);
  result.shape[0] *= description.problem_count();
  if (const char* reason = why_a_layer_hands_over(call, checked, first)) {
    result.reason += "; override() and convert leave it to PyTorch";
    if (!result.reason.starts_with(reason)) result.reason += concat(", since ", reason);
  }
  return result;
}

Report explain_call(const Call& call, const Checked& checked, const Outputs& outputs,
                    const Gpu& gpu) {
  if (allows_pytorch(checked)) {
    const Description as_given(call, checked, outputs);
    if (const char* reason =
            why_a_layer_hands_over(call, checked, make_plan(as_given.first(), gpu)))
      return report_of_pytorch(as_given, reason);
  }
  const Materialised plain = materialise(call, checked, outputs, /*layouts_only=*/true);
  const Description description(plain.call, checked, plain.outputs);
  Report result = report_of_call(call, checked, description, make_plan(description.first(), gpu));
  count_lazy_copies(call, checked, outputs, result);
  return result;
}

std::optional<double> estimate_call(const Call& call, const Checked& checked,
                                    const Outputs& outputs, const Gpu& gpu) {
  const Description description(call, checked, outputs);
  const Plan plan = make_plan(description.first(), gpu);
  if (allows_pytorch(checked) && why_a_layer_hands_over(call, checked, plan)) return std::nullopt;
  const auto microseconds = [&](const Pass& pass) {
    const bool has_work = !is_empty(pass.problem) && pass.task.k > 0;
    return has_work ? ranked_microseconds(pass.task, pass.choice, gpu) : 0;
  };
  return (microseconds(plan.main) + (plan.up ? microseconds(*plan.up) : 0)) *
         description.problem_count();
}

}  // namespace tcmm::ops
