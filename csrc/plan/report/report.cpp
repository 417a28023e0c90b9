#include "plan/report/report.h"

#include "core/enumerators.h"
#include "plan/planner.h"
#include "plan/report/reasons.h"
#include "plan/steps/real_form.h"
#include "plan/steps/segments.h"

namespace tcmm {
namespace {

Report report_of_real_form(const Plan& plan) {
  const Pass& whole = plan.main;
  Report result = report(make_plan(real_form(whole, unknown_workspace()).product, plan.gpu));
  result.shape = {whole.task.matrices, whole.task.m, whole.task.n, whole.task.k};
  if (whole.problem.transposed) std::swap(result.shape[1], result.shape[2]);
  result.workspace_bytes = plan.workspace_bytes;
  result.reason += "; complex64 runs as one float32 product, of twice the width and twice the K";
  return result;
}

}  // namespace

Report report(const Plan& plan) {
  if (plan.in_real_form) return report_of_real_form(plan);
  const Pass& whole = plan.main;
  const Segments segments = whole.segment_length > 0 ? cut_into_segments(whole, unknown_workspace())
                                                     : Segments{.count = 1};
  const Pass pass =
      segments.products.empty() ? whole : plan_segment(segments.products[0], plan.gpu);
  const Choice& choice = pass.choice;
  const Config& config = choice.config();
  const Precision precision = lay_out(pass, nullptr).precision;
  Report result{.kernel = std::string(name_of(config.family)),
                .config = std::string(config.name),
                .precision = std::string(name_of(precision)),
                .shape = {whole.task.matrices, whole.task.m, whole.task.n, whole.task.k},
                .tile = {choice.tile_rows(), config.tile.n, config.tile.k},
                .split_k = segments.count * choice.splits * pass.stream.parts(),
                .workspace_bytes = plan.workspace_bytes,
                .reason = reason_for(plan, pass, precision)};
  if (whole.problem.transposed) std::swap(result.shape[1], result.shape[2]);
  if (pass.problem.transposed) std::swap(result.tile[0], result.tile[1]);
  if (is_empty(whole.problem) || whole.problem.k == 0) return result;

  const auto copies = [](const Pass& of, bool left) {
    return left != of.problem.transposed ? of.choice.copy_a : of.choice.copy_b;
  };
  if (copies(pass, true) || (plan.up && copies(*plan.up, true))) result.copies.emplace_back("a");
  if (copies(pass, false)) result.copies.emplace_back("b");
  if (plan.up ? copies(*plan.up, false) : pass.problem.gated && choice.copy_b)
    result.copies.emplace_back("up");
  return result;
}

Report report_of_groups(const Plan& plan, const Problem& problem) {
  const Choice& choice = plan.main.choice;
  const Config& config = choice.config();
  return {.kernel = std::string(name_of(config.family)),
          .config = std::string(config.name),
          .precision = std::string(name_of(Precision::Ieee)),
          .shape = {plan.main.groups.count, problem.m, problem.n, problem.k},
          .tile = {choice.tile_rows(), config.tile.n, config.tile.k},
          .workspace_bytes = plan.workspace_bytes,
          .reason = problem.options.kernel ? "forced by the kernel option"
                                           : "the groups' mean size suits this tile"};
}

std::vector<ConfigSummary> config_summaries() {
  std::vector<ConfigSummary> summaries;
  for (const Config& config : kConfigs) {
    ConfigSummary& summary = summaries.emplace_back(
        ConfigSummary{.name = std::string(config.name),
                      .family = std::string(name_of(config.family)),
                      .precision = std::string(name_of(config.facts().precision)),
                      .tile = {config.tile.m, config.tile.n, config.tile.k}});
    for (const Dtype dtype : kEnumerators<Dtype>) {
      if (dtype != Dtype::Code8 && config.serves(dtype)) summary.dtypes.push_back(dtype);
    }
  }
  return summaries;
}

}  // namespace tcmm
