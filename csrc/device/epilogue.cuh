#pragma once

#include "core/output.h"
#include "device/activation.cuh"
#include "device/numeric.cuh"

// The epilogue that every kernel shares. A thread finishes a few rows of one column, and its
// neighbours the next columns, so accesses coalesce whatever the pitch and alignment.
namespace tcmm {

/// The first of a thread's elements.
struct Position {
  BatchIndex batch;
  int row;
  int col;
  int split = 0;
};

template <class Sum, int kRows>
TCMM_DEVICE void load_column(const Matrix& matrix, const Position& at, int rows,
                             Sum (&values)[kRows]) {
  visit_element_type<Sum>(matrix.dtype, [&]<class T>(T) {
    const T* source = elements<T>(matrix) + matrix.offset(at.batch, at.row, at.col);
    T loaded[kRows];
#pragma unroll
    for (int i = 0; i < kRows; ++i, step_by(source, matrix.row_stride))
      loaded[i] = i < rows ? *source : T{};
#pragma unroll
    for (int i = 0; i < kRows; ++i) values[i] = static_cast<Sum>(loaded[i]);
  });
}

template <class Sum, int kRows>
TCMM_DEVICE void store_column(const Matrix& matrix, int64_t offset, const Position& at, int rows,
                              const Sum (&values)[kRows]) {
  visit_element_type<Sum>(matrix.dtype, [&]<class T>(T) {
    T* target = elements<T>(matrix) + offset + matrix.offset(at.batch, at.row, at.col);
#pragma unroll
    for (int i = 0; i < kRows; ++i, step_by(target, matrix.row_stride)) {
      if (i < rows) *target = static_cast<T>(values[i]);
    }
  });
}

template <class Sum, int kRows>
TCMM_DEVICE void apply_epilogue(const Epilogue& epilogue, const Position& at, int rows,
                                Sum (&sums)[kRows]) {
  const auto combine = [&](const Matrix& matrix, auto operation) {
    if (!matrix.present()) return;
    Sum values[kRows];
    load_column(matrix, at, rows, values);
#pragma unroll
    for (int i = 0; i < kRows; ++i) sums[i] = operation(sums[i], values[i]);
  };

  if (!epilogue.alpha.is_one) {
    const Sum alpha = value_of<Sum>(epilogue.alpha);
#pragma unroll
    for (Sum& sum : sums) sum = multiply(alpha, sum);
  }
  combine(epilogue.addend, [&](Sum sum, Sum addend) {
    return multiply_add(value_of<Sum>(epilogue.beta), addend, sum);
  });
  if (epilogue.preactivation.present()) store_column(epilogue.preactivation, 0, at, rows, sums);
  activate(epilogue.activation, sums);
  combine(epilogue.multiplier, [](Sum sum, Sum factor) { return multiply(sum, factor); });
  combine(epilogue.residual, [](Sum sum, Sum residual) { return sum + residual; });
}

/// Applies the epilogue to `sums` and stores those that lie inside the output.
template <class Sum, int kRows>
TCMM_DEVICE void finish_column(const Output& output, const Position& at, Sum (&sums)[kRows]) {
  const int rows = output.m - at.row;
  if (rows <= 0 || at.col >= output.n) return;
  if (!output.plain) [[unlikely]]
    apply_epilogue(output.epilogue, at, rows, sums);
  store_column(output.matrix, at.split * output.split_stride, at, rows, sums);
}

/// A warp's piece of a tile in shared memory, on its way from the layout of the accumulators to
/// that of `finish_column`.
template <class Sum, int kHeight, int kWidth, int kPitch>
struct Strip {
  static constexpr int kRowsPerLane = kHeight * kWidth / kWarpSize;

  Sum values[kHeight][kPitch];

  /// Call once the whole warp has written the strip; it may be written again on return.
  /// `finish(position, sums)` gets this lane's column.
  template <class Finish>
  TCMM_DEVICE void drain(Position at, Finish finish) const {
    const int col = lane_index() % kWidth;
    const int row = lane_index() / kWidth * kRowsPerLane;
    Sum sums[kRowsPerLane];
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kRowsPerLane; ++i) sums[i] = values[row + i][col];
    __syncwarp();
    at.row += row;
    at.col += col;
    finish(at, sums);
  }
};

}  // namespace tcmm
