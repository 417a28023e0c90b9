#include "plan/families/cublas/handover.h"

#include "plan/families/rules.h"
#include "plan/ranking.h"

namespace tcmm::cublas {
namespace {

/// The cost model and the benchmark know only Hopper, and only with its wgmma code.
bool was_timed(const Gpu& gpu) { return gpu.has_hopper_code; }

bool is_aligned(const Pass& pass) {
  const Problem& problem = pass.problem;
  return pass.task.a.aligned && pass.task.b.aligned &&
         access_by_rows(problem.out, problem.m, problem.n).aligned;
}

/// The kinds of product that PyTorch is expected to run faster, each with its reason. A direct call
/// still runs them on our kernels, and a tuning overrules this.
const char* expected_loss(const Pass& pass, const Gpu& gpu) {
  if (!was_timed(gpu) && is_aligned(pass))
    return "tcmm was not timed on this GPU and build, and no loaded tuning shows a gain";
  return nullptr;
}

}  // namespace

const char* why_hand_over(const Pass& pass, const Gpu& gpu) {
  if (const char* reason = cublas_rules().claim(pass.task, gpu)) return reason;
  const std::optional<Measured> measured = tuning_of(pass.task, gpu);
  if (!measured || !measured->beats_pytorch.has_value()) return expected_loss(pass, gpu);
  return *measured->beats_pytorch ? nullptr : "a loaded tuning found PyTorch's kernel faster";
}

}  // namespace tcmm::cublas
