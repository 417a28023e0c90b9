#include "plan/steps/casts.h"

#include <span>
#include <tuple>

#include "plan/steps/steps.h"

namespace tcmm {
namespace {

/// Points the GEMM's operand at the codes of `cast`, and returns their scales.
Scale read_codes(const Cast& cast, Operand& operand) {
  const int64_t bytes = cast.batch.count() * operand.rows * cast.codes.row_stride;
  operand = {.matrix = cast.codes, .rows = operand.rows, .end = advance(cast.codes.data, bytes)};
  return {.factors = cast.scales};
}

void read_instead(const Cast& made, const Cast& dropped, Steps& steps) {
  const auto repoint = [&](Operand& operand, Scale& scale) {
    if (operand.matrix.data == dropped.codes.data) scale = read_codes(made, operand);
  };
  repoint(steps.gemm.a, steps.scales.a);
  repoint(steps.gemm.b, steps.scales.b);
  repoint(steps.up, steps.scales.up);
}

Scale add_cast(Operand& operand, const Pass& pass, Arena& arena, Casts& casts) {
  const Batch batch = distinct_matrices(operand.matrix, pass.problem.batch);
  const int64_t rows = operand.rows;
  const auto k = static_cast<int>(pass.problem.k);
  const int64_t pitch = padded_pitch(pass.choice.config(), k, 1);
  const int64_t spans = ceil_div(k, kCastSpan);
  const int64_t bytes = batch.count() * rows * pitch;
  const Matrix codes = row_major(arena.take(bytes), Dtype::Code8, rows, pitch, batch);
  void* factors = arena.take(batch.count() * spans * rows * size_of(Dtype::F32));
  const Matrix scales = row_major(factors, Dtype::F32, spans, rows, batch).transposed();
  return read_codes(casts.of[casts.count++] = {operand, k, codes, scales, batch}, operand);
}

auto elements_of(const Matrix& matrix, int rows, int columns) {
  return std::tuple(matrix.data, matrix.dtype, matrix.row_stride, matrix.col_stride, rows, columns);
}

/// Returns whether one of `earlier` now does the job of `cast`.
bool leave_to(Casts& earlier, const Cast& cast, Steps& steps) {
  const auto wanted = elements_of(cast.source.matrix, cast.source.rows, cast.k);
  for (int index = 0; index < earlier.count; ++index) {
    const Cast& made = earlier.of[index];
    const Operand& source = made.source;
    if (made.batch.count() > 1 || cast.batch.count() > 1) continue;
    if (wanted == elements_of(source.matrix, source.rows, made.k)) {
      read_instead(made, cast, steps);
      return true;
    }
    std::optional<Cast>& transposed = earlier.transposed[index];
    if (wanted == elements_of(source.matrix.transposed(), made.k, source.rows)) {
      if (!transposed) transposed = cast;
      read_instead(*transposed, cast, steps);
      return true;
    }
  }
  // No operand is shared, but joining the earlier casts still saves a launch.
  if (earlier.count == 0 || earlier.count == Casts::kMost ||
      earlier.of[0].source.matrix.dtype != cast.source.matrix.dtype)
    return false;
  earlier.of[earlier.count++] = cast;
  return true;
}

}  // namespace

void add_casts(const Pass& pass, Arena& arena, Steps& steps) {
  Casts& casts = steps.casts;
  steps.scales = {.a = add_cast(steps.gemm.a, pass, arena, casts),
                  .b = add_cast(steps.gemm.b, pass, arena, casts),
                  .up = pass.problem.gated ? add_cast(steps.up, pass, arena, casts) : Scale{},
                  .scaling = Scaling::Lines,
                  .span_bits = kCastSpanBits};
}

void share_casts(Steps& earlier, Steps& later) {
  Casts own;
  for (const Cast& cast : std::span(later.casts.of, later.casts.count)) {
    if (!leave_to(earlier.casts, cast, later)) own.of[own.count++] = cast;
  }
  later.casts = own;
}

}  // namespace tcmm
