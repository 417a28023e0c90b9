#include "plan/planner.h"

#include <algorithm>

#include "core/error.h"
#include "plan/ranking.h"
#include "plan/steps/real_form.h"
#include "plan/steps/segments.h"
#include "plan/steps/steps.h"

namespace tcmm {
namespace {

void check_limits(const Problem& problem) {
  if (std::max({problem.m, problem.n, problem.k, problem.batch.count()}) > kMaxExtent &&
      !is_empty(problem)) {
    refuse("M, N, K and the number of matrices may each be at most ", kMaxExtent, ", but are ",
           problem.m, ", ", problem.n, ", ", problem.k, " and ", problem.batch.count());
  }
  const Dtype dtype = problem.a.dtype;
  if (problem.epilogue.activation != Activation::None && (is_integer(dtype) || is_complex(dtype))) {
    refuse("activation '", name_of(problem.epilogue.activation),
           "' needs real floating-point inputs, not ", name_of(dtype));
  }
}

/// Fills in the choice and the segments, or returns false if the task has no candidate.
bool try_to_choose(Pass& pass, const Gpu& gpu) {
  const std::optional<Choice> choice = best_choice(pass.task, gpu);
  if (!choice) return false;
  adopt(pass, *choice, gpu);
  if (!is_empty(pass.problem)) pass.segment_length = segment_length(pass.task, pass.choice);
  return true;
}

Pass plan_pass(const Problem& problem, const Gpu& gpu) {
  Pass pass = make_pass(problem);
  if (!try_to_choose(pass, gpu)) refuse_task(pass.task, gpu);
  return pass;
}

int64_t workspace_of(const Pass& pass, const Gpu& gpu) {
  if (pass.segment_length == 0) return workspace_bytes(pass, gpu);
  const Segments segments = cut_into_segments(pass, unknown_workspace());
  int64_t most = 0;
  for (const Problem& product : segments.products)
    most = std::max(most, workspace_bytes(plan_segment(product, gpu), gpu));
  return segments.partial_bytes + most;
}

Plan plan_in_two_passes(const Problem& gated, const Gpu& gpu) {
  const Matrix multiplier =
      row_major(unknown_workspace(), accumulator_of(gated.a.dtype), gated.m, gated.n, gated.batch);
  Problem gate = gated;
  gate.gated = false;
  gate.up = gate.up_product = {};
  Problem up = gate;
  gate.epilogue.multiplier = up.out = multiplier;
  up.b = gated.up;
  up.epilogue = {.preactivation = gated.up_product};

  Plan plan{.gpu = gpu, .main = plan_pass(gate, gpu), .up = plan_pass(up, gpu)};
  plan.multiplier_bytes = round_up(
      gated.batch.count() * gated.m * gated.n * size_of(multiplier.dtype), kWorkspaceAlignment);
  plan.workspace_bytes =
      plan.multiplier_bytes + std::max(workspace_of(plan.main, gpu), workspace_of(*plan.up, gpu));
  return plan;
}

/// Fills in the plan, or returns false if the product had better stay as it is.
bool try_real_form(Plan& plan) {
  const std::optional<Choice> choice = choose_real_form(plan.main, plan.gpu);
  if (!choice) return false;
  const RealForm form = real_form(plan.main, unknown_workspace());
  plan.main.choice = *choice;
  plan.in_real_form = true;
  plan.workspace_bytes = form.bytes + workspace_of(plan_pass(form.product, plan.gpu), plan.gpu);
  return true;
}

}  // namespace

Plan make_plan(const Problem& problem, const Gpu& gpu) {
  check_limits(problem);
  Plan plan{.gpu = gpu, .main = make_pass(problem)};
  if (try_real_form(plan)) return plan;
  Pass& pass = plan.main;
  const bool chosen = try_to_choose(pass, gpu);
  // With segments or a K of 0, the epilogue runs in the reduction kernel, which has no gate.
  if (problem.gated && (!chosen || pass.segment_length > 0 || problem.k == 0)) {
    plan = plan_in_two_passes(problem, gpu);
  } else {
    if (!chosen) refuse_task(pass.task, gpu);
    plan.workspace_bytes = workspace_of(pass, gpu);
  }
  return plan;  // Every return names `plan`, so that this large struct is not copied
}

std::optional<Plan> plan_in_one_pass(Pass pass, const Gpu& gpu) {
  check_limits(pass.problem);
  const std::optional<Choice> choice = best_choice(pass.task, gpu);
  if (!choice) return std::nullopt;
  adopt(pass, *choice, gpu);
  return Plan{.workspace_bytes = workspace_bytes(pass, gpu), .gpu = gpu, .main = pass};
}

Pass plan_segment(const Problem& product, const Gpu& gpu) {
  check_limits(product);
  Pass pass = plan_pass(product, gpu);
  pass.segment_length = 0;
  return pass;
}

}  // namespace tcmm
