#pragma once

#include "core/output.h"
#include "device/activation.cuh"
#include "device/numeric.cuh"

// The epilogue that every kernel shares. A thread handles a few rows of one column, and
// neighbouring threads handle neighbouring columns, so accesses coalesce whatever the pitch and
// alignment.
namespace tcmm {

/// The first of a thread's elements.
struct Position {
  BatchIndex batch;
  int row;
  int col;
  int split = 0;
  int row_step = 1;  ///< From one of its rows to the next
};

template <class Accum, int kRows>
TCMM_DEVICE void load_column(const Matrix& matrix, const Position& at, int rows,
                             Accum (&values)[kRows]) {
  visit_element_type<Accum>(matrix.dtype, [&]<class T>(T) {
    const T* source = elements<T>(matrix) + matrix.offset(at.batch, at.row, at.col);
    T loaded[kRows];
#pragma unroll
    for (int i = 0; i < kRows; ++i, step_by(source, at.row_step * matrix.row_stride))
      loaded[i] = i * at.row_step < rows ? *source : T{};
#pragma unroll
    for (int i = 0; i < kRows; ++i) values[i] = static_cast<Accum>(loaded[i]);
  });
}

template <class Accum, int kRows>
TCMM_DEVICE void store_column(const Matrix& matrix, int64_t offset, const Position& at, int rows,
                              const Accum (&values)[kRows], uint32_t skipped = 0) {
  visit_element_type<Accum>(matrix.dtype, [&]<class T>(T) {
    T* target = elements<T>(matrix) + offset + matrix.offset(at.batch, at.row, at.col);
#pragma unroll
    for (int i = 0; i < kRows; ++i, step_by(target, at.row_step * matrix.row_stride)) {
      if (i * at.row_step < rows && (skipped >> i & 1) == 0) *target = static_cast<T>(values[i]);
    }
  });
}

template <class Accum, int kRows>
TCMM_DEVICE void apply_epilogue(const Epilogue& epilogue, const Position& at, int rows,
                                Accum (&accum)[kRows], uint32_t skipped = 0) {
  const auto combine = [&](const Matrix& matrix, auto operation) {
    if (!matrix.present()) return;
    Accum values[kRows];
    load_column(matrix, at, rows, values);
#pragma unroll
    for (int i = 0; i < kRows; ++i) accum[i] = operation(accum[i], values[i]);
  };

  if (!epilogue.alpha.is_one) {
    const Accum alpha = value_of<Accum>(epilogue.alpha);
#pragma unroll
    for (Accum& sum : accum) sum = multiply(alpha, sum);
  }
  combine(epilogue.addend, [&](Accum sum, Accum addend) {
    return multiply_add(value_of<Accum>(epilogue.beta), addend, sum);
  });
  if (epilogue.preactivation.present())
    store_column(epilogue.preactivation, 0, at, rows, accum, skipped);
  activate(epilogue.activation, accum);
  combine(epilogue.multiplier, [](Accum sum, Accum factor) { return multiply(sum, factor); });
  combine(epilogue.residual, [](Accum sum, Accum residual) { return sum + residual; });
}

/// Applies the epilogue to `accum`, and stores the elements that lie inside the output, except for
/// the rows whose bit is set in `skipped`.
template <class Accum, int kRows>
TCMM_DEVICE void finish_column(const Output& output, const Position& at, Accum (&accum)[kRows],
                               uint32_t skipped = 0) {
  const int rows = output.m - at.row;
  if (rows <= 0 || at.col >= output.n) return;
  if (!output.plain) [[unlikely]]
    apply_epilogue(output.epilogue, at, rows, accum, skipped);
  store_column(output.matrix, at.split * output.split_stride, at, rows, accum, skipped);
}

/// A few rows of a warp's accumulators, staged in shared memory to change from the kernel's
/// register layout to that of `finish_column`.
template <class Accum, int kHeight, int kWidth, int kPitch>
struct Strip {
  static constexpr int kRowsPerLane = kHeight * kWidth / kWarpSize;

  Accum values[kHeight][kPitch];

  /// Call once the whole warp has written the strip; it may be written again on return.
  /// `finish(position, accum)` gets this lane's column.
  template <class Finish>
  TCMM_DEVICE void drain(Position at, Finish finish) const {
    const int col = lane_index() % kWidth;
    const int row = lane_index() / kWidth * kRowsPerLane;
    Accum accum[kRowsPerLane];
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kRowsPerLane; ++i) accum[i] = values[row + i][col];
    __syncwarp();
    at.row += row;
    at.col += col;
    finish(at, accum);
  }
};

}  // namespace tcmm
