#include "plan/normalise.h"

#include <algorithm>
#include <utility>

namespace tcmm {
namespace {

/// (A B)^T = B^T A^T. A gated product has no such form.
void transpose(Problem& problem) {
  problem.transposed = !problem.transposed;
  std::swap(problem.m, problem.n);
  std::swap(problem.a, problem.b);
  for_each_matrix(problem, [](Matrix& matrix, Axes /*axes*/) { matrix = matrix.transposed(); });
}

/// A batch dimension can be folded into M if B is broadcast along it, and in every other matrix it
/// steps exactly past the last row. Absent matrices have strides of 0, so they never prevent this.
bool fold_into_rows(Problem& problem, int dim) {
  const int64_t extent = problem.batch.extent[dim];
  bool folds = extent != 1 && problem.m * extent <= kMaxExtent;
  if (!folds) return false;
  for_each_matrix(problem, [&](const Matrix& matrix, Axes axes) {
    const int64_t stride = matrix.batch_stride[dim];
    folds &=
        axes == Axes::KxN ? stride == 0 : problem.m == 1 || stride == problem.m * matrix.row_stride;
  });
  if (!folds) return false;

  for_each_matrix(problem, [&](Matrix& matrix, Axes axes) {
    const int64_t stride = std::exchange(matrix.batch_stride[dim], 0);
    if (problem.m == 1 && axes != Axes::KxN) matrix.row_stride = stride;
  });
  problem.m *= extent;
  problem.batch.extent[dim] = 1;
  return true;
}

/// Moves the dimensions that remain to the front, and clears the strides of the others.
void compact_batch(Problem& problem) {
  if (problem.batch.count() == 1) {
    for_each_matrix(problem, [](Matrix& matrix, Axes /*axes*/) { matrix.batch_stride = {}; });
    return;
  }
  for_each_matrix(problem, [&](Matrix& matrix, Axes /*axes*/) {
    const auto old = std::exchange(matrix.batch_stride, {});
    for (int dim = 0, kept = 0; dim < kBatchDims; ++dim) {
      if (problem.batch.extent[dim] != 1) matrix.batch_stride[kept++] = old[dim];
    }
  });
  const auto ones = std::ranges::remove(problem.batch.extent.value, 1);
  std::ranges::fill(ones, 1);
}

void fold_batch(Problem& problem) {
  for (int dim = 0; dim < kBatchDims; ++dim) {
    if (fold_into_rows(problem, dim) || problem.gated || problem.batch.extent[dim] == 1) continue;
    transpose(problem);
    fold_into_rows(problem, dim);
    transpose(problem);
  }
}

}  // namespace

void normalise(Problem& problem) {
  if (problem.batch.count() > 1) fold_batch(problem);
  compact_batch(problem);
  if (problem.gated) return;

  const Matrix& out = problem.out;
  const bool column_major =
      problem.m > 1 && out.row_stride == 1 && (problem.n == 1 || out.col_stride != 1);
  if (column_major) transpose(problem);
}

}  // namespace tcmm
