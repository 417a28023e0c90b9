#include "plan/families/cublas/handover.h"

#include <algorithm>

#include "plan/families/rules.h"
#include "plan/known_gpus.h"
#include "plan/ranking.h"

namespace tcmm::cublas {
namespace {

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

/// cuBLAS's float32 kernels hardly mind such lines, while ours lose their TMA loads or need a copy.
/// A TF32 product repays that copy, unless it is narrow and K is long.
bool is_unaligned_float32(const Pass& pass) {
  const Task& task = pass.task;
  const MathFacts math = pass.choice.config().facts();
  const int64_t narrow = std::min(task.m, task.n);
  const bool repays_copy = math.pieces > 1 || (task.options.precision == Precision::Tf32 &&
                                               task.k > 64 && narrow > (task.k > 1024 ? 160 : 64));
  const bool is_thin = task.matrices > 1 && task.k > 32 ? narrow <= 8 : narrow <= 32;
  return task.dtype == Dtype::F32 && !is_aligned(pass) && !repays_copy && !is_thin &&
         product(task.matrices, task.m, task.n, task.k) >= 0x1p23;
}

/// Such an addend takes our general epilogue, which is then most of the time.
bool adds_unaligned_halves(const Task& task) {
  return is_half(task.dtype) && task.output.reads_matrix && !task.output.fits_registers &&
         task.k <= 64 && std::min(task.m, task.n) > 32 &&
         product(task.matrices, task.m, task.n) >= 0x1p20;
}

/// cuBLAS reads such a matrix at full bandwidth in one launch, where we need two.
bool sums_float32_columns(const Pass& pass) {
  const Task& task = pass.task;
  const int64_t wide = std::max(task.m, task.n);
  return task.dtype == Dtype::F32 && task.matrices == 1 && std::min(task.m, task.n) == 1 &&
         !(task.n > task.m ? task.b : task.a).k_major && wide >= 512 &&
         product(wide, task.k) >= 0x1p21;
}

/// The kinds of product that PyTorch is expected to run faster, each with its reason. A direct call
/// still runs them on our kernels, and a tuning overrules this.
const char* expected_loss(const Pass& pass, const Gpu& gpu) {
  if (!was_timed(gpu)) {
    return is_aligned(pass)
               ? "tcmm was not timed on this GPU and build, and no loaded tuning shows a gain"
               : nullptr;
  }
  if (is_unaligned_float32(pass)) return "cuBLAS is faster in float32 on unaligned lines";
  if (adds_unaligned_halves(pass.task)) return "cuBLAS adds an unaligned matrix faster";
  if (sums_float32_columns(pass)) return "cuBLAS is as fast on this matrix-vector product";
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
