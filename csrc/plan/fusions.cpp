#include "plan/fusions.h"

#include <numeric>

#include "plan/cost/candidate.h"
#include "plan/planner.h"
#include "plan/ranking.h"
#include "plan/steps/segments.h"
#include "plan/steps/steps.h"

namespace tcmm {
namespace {

/// Whether a pass can take a fusion. One in fp8 cannot: the fused kernels are in half precision,
/// and at the power limit they lose more to it than the estimates say.
bool is_one_aligned_product(const Pass& pass) {
  const Task& task = pass.task;
  if (pass.choice.config().facts().casts(task.dtype)) return false;
  return !is_empty(pass.problem) && task.k > 0 && task.matrices == 1 && !pass.problem.transposed &&
         pass.segment_length == 0 && task.a.aligned && task.b.aligned && task.output.aligned &&
         task.out_dtype == task.dtype;
}

/// The choice for a fused task and the time that it saves, unless that is none. Copies and segments
/// would know nothing of the fusion. Naming a configuration overrules the estimate.
std::optional<FusedPlan> plan_if_faster(Pass pass, double unfused_microseconds, const Gpu& gpu) {
  const std::optional<Choice> choice = best_choice(pass.task, gpu);
  if (!choice || choice->copy_a || choice->copy_b || segment_length(pass.task, *choice) > 0)
    return std::nullopt;
  const double saved = unfused_microseconds - ranked_microseconds(pass.task, *choice, gpu);
  const auto& forced = pass.task.options.kernel;
  const bool is_named = forced && forced->config_index;
  if (is_named ? forced->config_index != choice->config_index : saved <= 0) return std::nullopt;
  adopt(pass, *choice, gpu);
  return FusedPlan{{.workspace_bytes = workspace_bytes(pass, gpu), .gpu = gpu, .main = pass},
                   saved};
}

/// Of a kernel that reads or writes this many matrices like the output.
double pass_microseconds(const Task& task, int matrices) {
  const double megabytes = product(task.m, task.n, size_of(task.dtype), matrices) / kMegabyte;
  // A copy both reads and writes each of its megabytes.
  return kCostModel.common.copy_start_up + megabytes * kCostModel.common.realign_copy / 2;
}

}  // namespace

std::optional<FusedPlan> plan_with_slope(const Problem& plain, bool gated, const Gpu& gpu) {
  const Pass alone = make_plan(plain, gpu).main;
  if (!is_one_aligned_product(alone) || plain.out.row_stride != plain.n) return std::nullopt;
  // That pass reads the product and z, and writes z's gradient. A gate adds `up` and its gradient.
  const double unfused = ranked_microseconds(alone.task, alone.choice, gpu) +
                         pass_microseconds(alone.task, gated ? 5 : 3);
  Pass pass = make_pass(plain);
  OutputAccess& output = pass.task.output;
  output.activates = output.reads_matrix = output.slopes = true;
  return plan_if_faster(pass, unfused, gpu);
}

std::optional<FusedPlan> plan_with_exponentials(const Problem& logits, const Gpu& gpu) {
  // It rounds otherwise than the separate pass, and sizes choose between the two.
  if (logits.options.batch_invariant || logits.out.dtype != Dtype::BF16) return std::nullopt;
  Pass pass = make_pass(logits);
  OutputAccess& output = pass.task.output;
  if (!output.fits_registers) return std::nullopt;  // As when TMA cannot write the kept logits
  Problem padded = logits;
  padded.n = round_up(logits.n, kLineAlignment / size_of(Dtype::BF16));
  padded.epilogue.preactivation = {};
  const Pass alone = make_plan(padded, gpu).main;
  if (!is_one_aligned_product(alone)) return std::nullopt;
  const double unfused =
      ranked_microseconds(alone.task, alone.choice, gpu) + pass_microseconds(alone.task, 2);
  output.aligned = output.activates = output.exponentiates = true;
  return plan_if_faster(pass, unfused, gpu);
}

std::optional<FusedPlan> plan_joined(std::span<const Problem> products, const Gpu& gpu) {
  if (products.size() < 2 || products.size() > JoinedWeights::kMost) return std::nullopt;
  Problem whole = products[0];
  whole.n = 0;
  JoinedWeights weights;
  int64_t grain = 0;
  double unfused = 0;
  for (size_t index = 0; index < products.size(); ++index) {
    const Problem& part = products[index];
    const Pass alone = make_plan(part, gpu).main;
    if (!is_one_aligned_product(alone) || !alone.task.b.k_major) return std::nullopt;
    weights.parts[index] = {part.b.data, alone.b.pitch(), part.n};
    whole.n += part.n;
    grain = std::gcd(grain, part.n);
    unfused += ranked_microseconds(alone.task, alone.choice, gpu);
  }
  if (whole.n > kMaxExtent) return std::nullopt;
  Pass pass = make_pass(whole);
  pass.joined = weights;
  pass.task.joined_grain = grain;
  return plan_if_faster(pass, unfused, gpu);
}

}  // namespace tcmm
