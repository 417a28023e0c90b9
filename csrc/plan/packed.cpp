#include "plan/packed.h"

#include "plan/planner.h"

namespace tcmm {

Pass make_packed_pass(Problem problem, const PackedWeights& weights) {
  const PackedWeight& weight = weights.parts[0];
  // To the planner it is an aligned K-major operand, which never needs a copy.
  problem.b = row_major(nullptr, problem.a.dtype, problem.n, weight.padded_k, {}).transposed();
  Pass pass = pass_as_given(problem);
  pass.task.weight_format = weight.format;
  pass.packed = weights;
  return pass;
}

std::optional<Plan> plan_packed(const Problem& problem, const PackedWeights& weights,
                                const Gpu& gpu) {
  return plan_in_one_pass(make_packed_pass(problem, weights), gpu);
}

}  // namespace tcmm
