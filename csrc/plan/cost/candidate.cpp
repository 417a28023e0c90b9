#include "plan/cost/candidate.h"

#include "plan/families/rules.h"
#include "plan/steps/copy.h"

namespace tcmm {

double Candidate::copies() const {
  // Cutting into pieces reads an operand twice, the second time partly from L2.
  constexpr double kTwoReads = 1.6;
  if (!choice.copy_a && !choice.copy_b) return 0;
  const CommonCosts& costs = model.common;
  if (config.facts().casts(task.dtype)) {
    const auto cast = [&](const Access& access) {
      return access.aligned ? costs.cast : costs.cast_unaligned;
    };
    return costs.cast_start_up + a_megabytes() * cast(task.a) + b_megabytes() * cast(task.b);
  }
  const auto copy = [&](bool wanted, const Access& access, double megabytes) {
    if (!wanted) return 0.0;
    if (config.math == Math::ScaledFp16)
      return costs.scaling_start_up +
             megabytes * (access.k_major ? costs.scale_rows : costs.scale_columns);
    const bool realigns = copy_kind(config, task.dtype, access) == CopyKind::Realign;
    return megabytes * (realigns ? costs.realign_copy : costs.gather_copy);
  };
  const double both =
      copy(choice.copy_a, task.a, a_megabytes()) + copy(choice.copy_b, task.b, b_megabytes());
  return costs.copy_start_up + both * (config.facts().pieces > 1 ? kTwoReads : 1);
}

double Candidate::workspace_reduction() const {
  if (choice.split_k != SplitK::Workspace) return 0;
  const CommonCosts& costs = model.common;
  const double megabytes = out_megabytes(accumulator_of(task.dtype));
  // Past this many splits, more threads share each element.
  constexpr int kSerialSplits = 16;
  return costs.reduction_start_up + std::min(choice.splits, kSerialSplits) * costs.reduction_split +
         choice.splits * megabytes * costs.reduction_bytes;
}

double estimate_microseconds(const Task& task, const Choice& choice, const Gpu& gpu,
                             const CostModel& model) {
  const Config& config = choice.config();
  return rules_of(config.family).estimate({task, choice, config, gpu, model});
}

}  // namespace tcmm
