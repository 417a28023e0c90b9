#include "plan/sloped.h"

#include "plan/cost/candidate.h"
#include "plan/planner.h"
#include "plan/ranking.h"
#include "plan/steps/segments.h"

namespace tcmm {
namespace {

bool is_one_aligned_product(const Pass& pass) {
  const Problem& problem = pass.problem;
  const Task& task = pass.task;
  return !is_empty(problem) && task.k > 0 && task.matrices == 1 && !problem.transposed &&
         task.a.aligned && task.b.aligned && task.output.aligned && task.out_dtype == task.dtype &&
         problem.out.row_stride == problem.n;
}

/// That pass reads the product and z, and writes z's gradient. A gate adds `up` and its gradient.
double separate_pass_microseconds(const Task& task, bool gated) {
  const double megabytes = product(task.m, task.n, size_of(task.dtype), gated ? 5 : 3) / kMegabyte;
  // A copy both reads and writes each of its megabytes.
  return kCostModel.common.copy_start_up + megabytes * kCostModel.common.realign_copy / 2;
}

}  // namespace

std::optional<Plan> plan_with_slope(const Problem& plain, bool gated, const Gpu& gpu) {
  Plan plan = make_plan(plain, gpu);
  Pass& pass = plan.main;
  if (!is_one_aligned_product(pass) || pass.segment_length > 0) return std::nullopt;
  const double separately = ranked_microseconds(pass.task, pass.choice, gpu) +
                            separate_pass_microseconds(pass.task, gated);

  OutputAccess& output = pass.task.output;
  output.activates = output.reads_matrix = output.slopes = true;
  const std::optional<Choice> choice = best_choice(pass.task, gpu);
  if (!choice || choice->copy_a || choice->copy_b || segment_length(pass.task, *choice) > 0)
    return std::nullopt;
  const auto& forced = plain.options.kernel;
  const bool is_forced = forced && forced->config_index == choice->config_index;
  if (!is_forced && ranked_microseconds(pass.task, *choice, gpu) >= separately) return std::nullopt;

  pass.stream = {};
  adopt(pass, *choice, gpu);
  plan.workspace_bytes = 0;
  return plan;
}

}  // namespace tcmm
