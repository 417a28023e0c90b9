#include "plan/layout.h"

#include <tuple>

namespace tcmm {
bool matrices_are_aligned(const Matrix& matrix) { return is_aligned(matrix, 0, kLineAlignment); }

Batch distinct_matrices(const Matrix& matrix, const Batch& batch) {
  Batch distinct;
  for (int dim = 0; dim < kBatchDims; ++dim) {
    if (matrix.batch_stride[dim] != 0) distinct.extent[dim] = batch.extent[dim];
  }
  return distinct;
}

Matrix row_major(void* data, Dtype dtype, int64_t rows, int64_t pitch, const Batch& batch) {
  Matrix matrix{.data = data, .row_stride = pitch, .col_stride = 1, .dtype = dtype};
  int64_t stride = rows * pitch;
  for (int dim = 0; dim < kBatchDims; ++dim) {
    if (batch.extent[dim] != 1) matrix.batch_stride[dim] = stride;
    stride *= batch.extent[dim];
  }
  return matrix;
}

Operand operand_of(const Matrix& matrix, int64_t rows, int64_t k, const Batch& batch) {
  const Access along_k = access_by_rows(matrix, rows, k);
  Access along_rows = access_by_rows(matrix.transposed(), k, rows);
  along_rows.k_major = false;
  const auto merit = [](const Access& access, int64_t length, int64_t stride) {
    return std::tuple(access.contiguous, access.aligned, length > 1, -stride);
  };
  const bool k_major =
      merit(along_k, k, matrix.col_stride) >= merit(along_rows, rows, matrix.row_stride);

  Operand operand{
      .matrix = matrix, .rows = static_cast<int>(rows), .access = k_major ? along_k : along_rows};
  // A dimension of size 1 may have any stride, so it gets the one that kernels expect.
  if (rows == 1) operand.matrix.row_stride = k_major ? 0 : 1;
  if (k == 1) operand.matrix.col_stride = k_major ? 1 : 0;
  int64_t elements = footprint(matrix, rows, k);
  for (int dim = 0; dim < kBatchDims; ++dim)
    elements += (batch.extent[dim] - 1) * matrix.batch_stride[dim];
  operand.end = advance(matrix.data, elements * size_of(matrix.dtype));
  return operand;
}

}  // namespace tcmm
