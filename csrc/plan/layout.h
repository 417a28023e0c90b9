#pragma once

#include <bit>
#include <cstdint>

#include "core/problem.h"
#include "plan/task.h"

// What strides and addresses allow.
namespace tcmm {

/// The alignment, in bytes, that TMA and the widest loads need at the start of each line.
constexpr int kLineAlignment = 16;

/// A, or the transpose of B. Both are `rows` by K, so the same code loads either.
struct Operand {
  Matrix matrix;
  int rows = 0;
  Access access;
  const char* end = nullptr;  ///< One past its last byte

  /// Elements from one line to the next.
  TCMM_HOST_DEVICE constexpr int64_t pitch() const {
    return access.k_major ? matrix.row_stride : matrix.col_stride;
  }
};

/// Elements from the first of one matrix to its last, inclusive.
constexpr int64_t footprint(const Matrix& matrix, int64_t rows, int64_t cols) {
  return (rows - 1) * matrix.row_stride + (cols - 1) * matrix.col_stride + 1;
}

constexpr bool activates(const Epilogue& epilogue) {
  return epilogue.activation != Activation::None || epilogue.multiplier.present() ||
         epilogue.preactivation.present();
}

constexpr bool only_scales_and_adds(const Epilogue& epilogue) {
  return !activates(epilogue) && !epilogue.residual.present();
}

/// Whether the addend differs from row to row, as a bias does not.
constexpr bool adds_matrix(const Problem& problem) {
  return problem.m > 1 && problem.epilogue.addend.row_stride != 0;
}

constexpr bool is_plain(const Epilogue& epilogue) {
  return only_scales_and_adds(epilogue) && epilogue.alpha.is_one && !epilogue.addend.present();
}

/// Adds as integers, because `explain` plans for null and made-up addresses.
inline char* advance(const void* pointer, int64_t bytes) {
  return std::bit_cast<char*>(std::bit_cast<uintptr_t>(pointer) + bytes);
}

inline Matrix advanced(Matrix matrix, int64_t elements) {
  matrix.data = advance(matrix.data, elements * size_of(matrix.dtype));
  return matrix;
}

/// Whether each line of each matrix starts at a multiple of `bytes`.
inline bool is_aligned(const Matrix& matrix, int64_t pitch, int bytes) {
  const int64_t strides =
      pitch | matrix.batch_stride[0] | matrix.batch_stride[1] | matrix.batch_stride[2];
  return (reinterpret_cast<uintptr_t>(matrix.data) | strides * size_of(matrix.dtype)) % bytes == 0;
}

/// How `matrix` can be accessed row by row, given that it has `lines` rows of `length` elements.
inline Access access_by_rows(const Matrix& matrix, int64_t lines, int64_t length) {
  const bool contiguous =
      (length == 1 || matrix.col_stride == 1) && (lines == 1 || matrix.row_stride >= length);
  const int64_t pitch = lines == 1 ? 0 : matrix.row_stride;
  return {.contiguous = contiguous,
          .aligned = contiguous && is_aligned(matrix, pitch, kLineAlignment),
          .word_aligned = contiguous && is_aligned(matrix, pitch, 4),
          .far_apart = pitch > 2 * length && lines * pitch * size_of(matrix.dtype) > kMaxExtent};
}

/// Whether each matrix of the batch starts on a 16-byte boundary.
bool matrices_are_aligned(const Matrix& matrix);

/// The batch without the dimensions along which `matrix` is broadcast.
Batch distinct_matrices(const Matrix& matrix, const Batch& batch);

/// A row-major matrix whose rows are `pitch` apart, with no other gaps. It is broadcast where
/// `batch` has extent 1.
Matrix row_major(void* data, Dtype dtype, int64_t rows, int64_t pitch, const Batch& batch);

/// Reads `matrix`, which is `rows` by `k`, along whichever dimension suits its strides better.
Operand operand_of(const Matrix& matrix, int64_t rows, int64_t k, const Batch& batch);

}  // namespace tcmm
