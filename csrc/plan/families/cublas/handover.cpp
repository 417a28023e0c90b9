#include "plan/families/cublas/handover.h"

#include <algorithm>

#include "plan/families/rules.h"
#include "plan/ranking.h"

namespace tcmm::cublas {
namespace {

/// The cost model and the benchmark know only Hopper, and only with its wgmma code.
bool was_timed(const Gpu& gpu) { return gpu.has_hopper_code; }

/// cuBLAS has its fast kernels only for these. A matrix-vector product needs no aligned output.
bool is_aligned(const Pass& pass) {
  const Problem& problem = pass.problem;
  return pass.task.a.aligned && pass.task.b.aligned &&
         (problem.m == 1 || problem.n == 1 ||
          operand_of(problem.out, problem.m, problem.n, problem.batch).access.aligned);
}

/// cuBLAS runs many small products exactly although TF32 is permitted, so TF32 could be less
/// accurate than what it replaces.
bool may_be_exact_in_cublas(const Pass& pass) {
  constexpr double kMostMultiplications = 0x1p27;
  const Task& task = pass.task;
  return pass.choice.config().facts().precision == Precision::Tf32 &&
         product(task.matrices, task.m, task.n, task.k) < kMostMultiplications &&
         (std::min({task.m, task.n, task.k}) <= 32 || !is_aligned(pass));
}

/// The kinds of product that PyTorch is expected to run faster, each with its reason. A direct call
/// still runs them on our kernels, and a tuning overrules this.
const char* expected_loss(const Pass& pass, const Gpu& gpu) {
  if (!was_timed(gpu) && is_aligned(pass))
    return "tcmm was not timed on this GPU and build, and no loaded tuning shows a gain";
  if (may_be_exact_in_cublas(pass)) return "PyTorch may keep more bits than TF32 at this size";
  return nullptr;
}

}  // namespace

const char* why_hand_over(const Plan& plan) {
  const Pass& pass = plan.main;
  if (plan.uses(Family::Cublas)) {
    const char* claim = cublas_rules().claim(pass.task, plan.gpu);
    return claim ? claim : "cuBLAS is expected to be faster";
  }
  const std::optional<Measured> measured = tuning_of(pass.task, plan.gpu);
  if (!measured || !measured->beats_pytorch.has_value()) return expected_loss(pass, plan.gpu);
  return *measured->beats_pytorch ? nullptr : "a loaded tuning found PyTorch's kernel faster";
}

}  // namespace tcmm::cublas
