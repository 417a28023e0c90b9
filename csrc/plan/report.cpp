#include "plan/report.h"

#include "core/error.h"
#include "plan/eligibility.h"
#include "plan/names.h"
#include "plan/planner.h"

namespace tcmm {
namespace {

Precision precision_of(const Config& config) {
  if (!config.splits_floats()) return Precision::Ieee;
  return config.arithmetic == Arithmetic::Bf16x6 ? Precision::Bf16x6 : Precision::Fp16x3;
}

Precision precision_of(const Pass& pass) {
  const bool tf32 = pass.choice.config().family == Family::Cublas &&
                    (pass.task.dtype == Dtype::F32 || pass.task.dtype == Dtype::C64) &&
                    pass.task.options.precision == Precision::Tf32;
  return tf32 ? Precision::Tf32 : precision_of(pass.choice.config());
}

std::string reason_for(const Plan& plan) {
  const auto& [problem, task, choice] = plan.main;
  if (is_empty(problem)) return "the output is empty, so nothing runs";
  if (task.k == 0) return "K is 0, so only the epilogue runs";
  if (plan.family == Family::Cublas) {
    return task.options.kernel ? "forced by the kernel option" : reason_for_cublas(task, plan.gpu);
  }
  std::string reason =
      concat(task.options.kernel ? "forced by the kernel option; " : "", "the cheapest of ",
             candidates(task, plan.gpu).size(), " candidates by the cost model");
  if (choice.splits > 1)
    reason += choice.splits_on_chip ? "; K is split within a block or cluster"
                                    : "; K is split through the workspace";
  if (choice.sharing.blocks() > 1) {
    reason +=
        concat("; ", choice.sharing.down, "x", choice.sharing.across, " blocks share their loads");
  }
  if (choice.in_squares) reason += "; neighbouring blocks take a square of tiles";
  if (task.options.batch_invariant) reason += "; batch invariance rules out a split of K";
  if (task.dtype == Dtype::F32 && precision_of(plan.main) != task.options.precision) {
    const bool available = plan.gpu.has_hopper_code && task.options.precision != Precision::Tf32;
    reason += concat("; ieee runs because ", name_of(task.options.precision),
                     available && !task.options.kernel
                         ? " would not pay for splitting the operands at this size"
                         : " is not available with this kernel, GPU and options");
  }
  return reason;
}

}  // namespace

Report report(const Problem& problem, const Gpu& gpu) {
  const Plan plan = make_plan(problem, gpu);
  const auto& [normalised, task, choice] = plan.main;
  const Config& config = choice.config();
  const bool runs = !is_empty(problem) && problem.k > 0;
  Report result{.kernel = std::string(name_of(plan.family)),
                .config = std::string(config.name),
                .precision = std::string(name_of(precision_of(plan.main))),
                .shape = {task.matrices, task.m, task.n, task.k},
                .tile = {config.tile.m, config.tile.n, config.tile.k},
                .split_k = choice.splits,
                .workspace_bytes = plan.workspace_bytes,
                .reason = reason_for(plan)};
  const bool swapped = normalised.transposed;
  if (swapped) {
    std::swap(result.shape[1], result.shape[2]);
    std::swap(result.tile[0], result.tile[1]);
  }
  if (runs && (swapped ? choice.copy_b : choice.copy_a)) result.copies.emplace_back("a");
  if (runs && (swapped ? choice.copy_a : choice.copy_b)) result.copies.emplace_back("b");
  return result;
}

std::vector<ConfigSummary> config_summaries() {
  std::vector<ConfigSummary> summaries;
  for (const Config& config : kConfigs) {
    ConfigSummary& summary = summaries.emplace_back(
        ConfigSummary{.name = std::string(config.name),
                      .family = std::string(name_of(config.family)),
                      .precision = std::string(name_of(precision_of(config))),
                      .tile = {config.tile.m, config.tile.n, config.tile.k}});
    for (size_t index = 0; index < kDtypeNames.size(); ++index) {
      if (config.serves(static_cast<Dtype>(index)))
        summary.dtypes.push_back(static_cast<Dtype>(index));
    }
  }
  return summaries;
}

}  // namespace tcmm
