#include "plan/steps/real_form.h"

#include <algorithm>

#include "plan/cost/candidate.h"
#include "plan/ranking.h"

namespace tcmm {
namespace {

/// Copies are written in groups of 8 elements, and 16 make a cache line.
constexpr int kPitchMultiple = 16;

/// Complex multiply-adds on CUDA cores, for each SM and microsecond: 52 TFLOP/s on an H100. Small
/// products fall short of it, so this errs on the side of leaving them alone.
constexpr double kComplexRate = 52e6 / 8 / 132;

/// The estimates are rough, so the real form must promise this gain.
constexpr double kLeastGain = 1.2;

bool has_real_view(const Matrix& matrix, int64_t cols) {
  return !matrix.present() || cols == 1 || matrix.col_stride == 1;
}

/// The same memory, as twice as many real columns.
Matrix real_view(Matrix matrix) {
  if (matrix.dtype != Dtype::C64) return matrix;
  matrix.dtype = Dtype::F32;
  matrix.row_stride *= 2;
  matrix.col_stride = 1;
  for (int64_t& stride : matrix.batch_stride.value) stride *= 2;
  return matrix;
}

/// Whether the output and the epilogue treat real and imaginary parts alike.
bool has_real_epilogue(const Problem& problem) {
  const Epilogue& epilogue = problem.epilogue;
  return epilogue.alpha.imag == 0 && (epilogue.beta.imag == 0 || !epilogue.addend.present()) &&
         !epilogue.multiplier.present() && !epilogue.preactivation.present() &&
         has_real_view(problem.out, problem.n) && has_real_view(epilogue.addend, problem.n) &&
         has_real_view(epilogue.residual, problem.n);
}

/// A K-major copy of `source` that has `rows` rows.
Copy place_copy(CopyKind kind, const Operand& source, int64_t rows, const Problem& problem,
                Arena& arena) {
  const Batch batch = distinct_matrices(source.matrix, problem.batch);
  const int64_t pitch = is_empty(problem) ? 0 : round_up(problem.k, kPitchMultiple);
  void* data = arena.take(batch.count() * rows * pitch * size_of(Dtype::C64));
  return {.kind = pitch == 0 ? CopyKind::None : kind,
          .source = source,
          .target = {.matrix = row_major(data, Dtype::C64, rows, pitch, batch)},
          .batch = batch,
          .k = static_cast<int>(problem.k)};
}

/// Each byte that the real form places is written, and about as much is read.
double microseconds_around(const RealForm& form) {
  const CommonCosts& costs = kCostModel.common;
  const int copies = form.a_copy.kind == CopyKind::None ? 1 : 2;
  return copies * costs.copy_start_up + (form.epilogue ? costs.reduction_start_up : 0) +
         product(form.bytes) / kMegabyte * (costs.dram_read + costs.dram_write);
}

}  // namespace

RealForm real_form(const Pass& pass, void* workspace) {
  const Problem& problem = pass.problem;
  Arena arena(workspace);
  RealForm form{.product = problem};
  Problem& real = form.product;
  if (!has_real_view(problem.a, problem.k)) {
    form.a_copy = place_copy(CopyKind::Gather, pass.a, problem.m, problem, arena);
    real.a = form.a_copy.target.matrix;
  }
  form.b_copy = place_copy(CopyKind::RealForm, pass.b, 2 * problem.n, problem, arena);
  if (!has_real_epilogue(problem)) {
    const int64_t bytes = problem.batch.count() * problem.m * problem.n * size_of(Dtype::C64);
    real.out = row_major(arena.take(bytes), Dtype::C64, problem.m, problem.n, problem.batch);
    real.epilogue = {};
    form.epilogue = {
        .partials = real.out, .splits = 1, .batch = problem.batch, .output = output_of(problem)};
  }
  for_each_matrix(real, [](Matrix& matrix, Axes /*axes*/) { matrix = real_view(matrix); });
  real.b = real_view(form.b_copy.target.matrix).transposed();
  real.n *= 2;
  real.k *= 2;
  real.transposed = false;
  form.bytes = arena.used();
  return form;
}

std::optional<Choice> choose_real_form(const Pass& pass, const Gpu& gpu) {
  const Problem& problem = pass.problem;
  if (problem.a.dtype != Dtype::C64) return std::nullopt;
  const Options& options = problem.options;
  const bool cuts_into_pieces = std::ranges::any_of(kConfigs, [&](const Config& config) {
    return config.facts().pieces > 1 && config.facts().precision == options.precision;
  });
  if (!cuts_into_pieces || problem.gated || options.batch_invariant ||
      2 * std::max(problem.n, problem.k) > kMaxExtent) {
    return std::nullopt;
  }
  const RealForm form = real_form(pass, unknown_workspace());
  const Task task = make_pass(form.product).task;
  const std::optional<Choice> choice = best_choice(task, gpu);
  if (!choice || choice->config().facts().pieces == 1) return std::nullopt;
  if (options.kernel) return choice;

  const double as_complex =
      product(problem.batch.count(), problem.m, problem.n, problem.k) / kComplexRate / gpu.sm_count;
  const bool pays = as_complex > 0 && kLeastGain * (estimate_microseconds(task, *choice, gpu) +
                                                    microseconds_around(form)) <
                                          as_complex;
  return pays ? choice : std::nullopt;
}

}  // namespace tcmm
