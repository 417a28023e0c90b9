#include <algorithm>

#include "plan/families/rules.h"
#include "plan/steps/steps.h"

namespace tcmm::cublas {
namespace {

bool is_tiny_batch(const Task& task) {
  return task.slabs && task.matrices >= 256 && std::max({task.m, task.n, task.k}) <= 16;
}

/// Our float64 kernels win where memory is the limit, unless cuBLAS reaches that limit too. It does
/// on one large matrix by a vector, and on a K-major one by a few columns.
bool is_faster_in_float64(const Task& task) {
  const int64_t narrow = std::min(task.m, task.n);
  const int64_t wide = std::max(task.m, task.n);
  if (wide <= 32 || (narrow <= 16 && (wide <= 64 || task.k <= 16))) return true;
  if (task.k <= 8 && task.matrices == 1) return true;
  if (narrow > 8) return false;
  if (task.matrices > 1 || wide < 512) return true;
  const double elements = product(wide, task.k);
  if ((task.n > task.m ? task.b : task.a).k_major) return elements < 0x1p21;
  return narrow > 1 || elements < 0x1p17;
}

struct Rules final : FamilyRules {
  const char* claim(const Task& task, const Gpu& gpu) const override {
    if (is_complex(task.dtype)) {
      const bool is_ours = is_tiny_batch(task) && !task.options.batch_invariant;
      return is_ours ? nullptr : "cuBLAS multiplies complex numbers, except in tiny matrices";
    }
    if (task.options.batch_invariant || is_integer(task.dtype)) return nullptr;
    if (task.dtype == Dtype::F32 && task.options.precision == Precision::Tf32 &&
        gpu.capability >= 80 && !gpu.has_hopper_code) {
      return is_tiny_batch(task) ? nullptr
                                 : "TF32 is permitted, and only cuBLAS has it on this GPU";
    }
    if (task.dtype == Dtype::F64 && !(gpu.capability == 90 && is_faster_in_float64(task))) {
      return "cuBLAS is faster in float64, except on some thin products";
    }
    const bool tuned_for = gpu.capability <= 90 || gpu.capability / 10 == 12;
    return tuned_for ? nullptr : "tcmm has no kernel that keeps this GPU's tensor cores busy";
  }

  Obstacle obstacle(const Config& /*config*/, const Task& task, const Gpu& /*gpu*/) const override {
    return task.options.batch_invariant ? Obstacle::BatchInvariance : Obstacle::None;
  }

  /// cuBLAS runs only the tasks that it claims or that force it. It is never ranked against our
  /// kernels.
  bool is_considered(const Config& /*config*/, const Task& /*task*/,
                     const Gpu& /*gpu*/) const override {
    return false;
  }

  void add_choices(const Task& /*task*/, const Gpu& /*gpu*/, Choice plain,
                   std::vector<Choice>& choices) const override {
    choices.push_back(plain);
  }

  double estimate(const Candidate& /*candidate*/) const override { return 0; }

  void add_steps(const Pass& pass, Arena& arena, Steps& steps) const override {
    const Problem& problem = pass.problem;
    const Matrix& out = problem.out;
    const Matrix& addend = problem.epilogue.addend;
    const Access rows = access_by_rows(out, problem.m, problem.n);
    // Some cuBLAS kernels round to a half-precision output before they apply beta.
    const bool rounds_twice = is_half(out.dtype) && !is_plain(problem.epilogue);
    if (!rows.contiguous || rows.far_apart || !only_scales_and_adds(problem.epilogue) ||
        rounds_twice) {
      add_reduction(pass, 1, arena, steps);
    } else if (addend.present() && addend.data != out.data) {
      Output copy = steps.gemm.output;
      copy.epilogue = {.addend = addend};
      steps.prefill = {.partials = {.dtype = accumulator_of(problem.a.dtype)},
                       .batch = problem.batch,
                       .output = copy};
    }
    steps.cublas = cublas_calls(steps.gemm, pass.task.options.precision);
    if (steps.cublas.tf32) steps.precision = Precision::Tf32;
    if (steps.cublas.by_pointers) {
      steps.cublas.pointers =
          static_cast<void**>(arena.take(3 * problem.batch.count() * int64_t{sizeof(void*)}));
    }
  }

  std::string reason(const Config& /*config*/, const Task& task, const Gpu& gpu) const override {
    return claim(task, gpu);
  }
};

}  // namespace
}  // namespace tcmm::cublas

const tcmm::FamilyRules& tcmm::cublas_rules() {
  static constexpr cublas::Rules kRules;
  return kRules;
}
