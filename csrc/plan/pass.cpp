#include "plan/pass.h"

#include <algorithm>
#include <array>

#include "plan/normalise.h"
#include "plan/schedule/splits.h"

namespace tcmm {
namespace {

/// A block must hold at least one matrix of each operand, and of the output.
constexpr int64_t kMaxSlabBytes = 40 << 10;

bool takes_tma_stores(const Matrix& matrix, const Problem& problem) {
  return problem.n * size_of(matrix.dtype) % kLineAlignment == 0 &&
         matrix.dtype == problem.out.dtype && access_by_rows(matrix, problem.m, problem.n).aligned;
}

/// Whether the epilogue adds a matrix addend or a residual, but not both, and TMA can load it.
bool has_one_tile_input(const Problem& problem) {
  const Epilogue& epilogue = problem.epilogue;
  const Matrix& input = adds_matrix(problem) ? epilogue.addend : epilogue.residual;
  return adds_matrix(problem) != epilogue.residual.present() &&
         access_by_rows(input, problem.m, problem.n).aligned;
}

OutputAccess output_access(const Problem& problem) {
  const Epilogue& epilogue = problem.epilogue;
  const bool aligned = takes_tma_stores(problem.out, problem);
  const auto can_keep = [&](const Matrix& kept) {
    return !kept.present() || (aligned && takes_tma_stores(kept, problem));
  };
  const bool reads_matrix =
      adds_matrix(problem) || epilogue.multiplier.present() || epilogue.residual.present();
  const bool half_rows =
      is_half(problem.out.dtype) && (problem.n <= 1 || problem.out.col_stride == 1);
  const bool activates = problem.gated || tcmm::activates(epilogue);
  const bool all_by_tma = aligned && !activates &&
                          accumulator_of(problem.out.dtype) == Dtype::F32 &&
                          (!reads_matrix || has_one_tile_input(problem));
  return {.fits_registers =
              all_by_tma || (half_rows && !reads_matrix && can_keep(epilogue.preactivation) &&
                             can_keep(problem.up_product)),
          .aligned = aligned,
          .activates = activates,
          .reads_matrix = reads_matrix};
}

bool has_slabs(const Problem& problem) {
  const auto is_compact = [](const Matrix& matrix, int64_t rows, int64_t cols) {
    return std::max(footprint(matrix, rows, cols), matrix.batch_stride[0]) / 2 <= rows * cols;
  };
  const auto [m, n, k] = std::array{problem.m, problem.n, problem.k};
  return problem.batch.extent[1] == 1 && std::max({m, n, k}) < kMaxSlabBytes &&
         is_compact(problem.a, m, k) && is_compact(problem.b, k, n) &&
         (footprint(problem.a, m, k) + footprint(problem.b, k, n)) * size_of(problem.a.dtype) +
                 m * n * size_of(problem.out.dtype) <=
             kMaxSlabBytes;
}

Task task_of(const Pass& pass) {
  const Problem& problem = pass.problem;
  return {.m = problem.m,
          .n = problem.n,
          .k = problem.k,
          .matrices = problem.batch.count(),
          .a_matrices = distinct_matrices(problem.a, problem.batch).count(),
          .b_matrices = distinct_matrices(problem.b, problem.batch).count(),
          .dtype = problem.a.dtype,
          .out_dtype = problem.out.dtype,
          .a = pass.a.access,
          .b = pass.b.access,
          .up = pass.up.access,
          .output = output_access(problem),
          .gated = problem.gated,
          .slabs = has_slabs(problem),
          .options = problem.options};
}

void describe_operands(Pass& pass) {
  const Problem& normal = pass.problem;
  pass.a = operand_of(normal.a, normal.m, normal.k, normal.batch);
  pass.b = operand_of(normal.b.transposed(), normal.n, normal.k, normal.batch);
  if (normal.gated) pass.up = operand_of(normal.up.transposed(), normal.n, normal.k, normal.batch);
  pass.task = task_of(pass);
}

}  // namespace

Pass make_pass(const Problem& problem) {
  Pass pass{.problem = problem};
  normalise(pass.problem);
  describe_operands(pass);
  return pass;
}

Pass pass_as_given(const Problem& problem) {
  Pass pass{.problem = problem};
  describe_operands(pass);
  return pass;
}

void adopt(Pass& pass, const Choice& choice, const Gpu& gpu) {
  pass.choice = choice;
  const bool has_work = !is_empty(pass.problem) && pass.task.k > 0;
  if (choice.split_k == SplitK::Stream && has_work)
    pass.stream = stream_k_of(pass.task, choice, gpu);
}

}  // namespace tcmm
