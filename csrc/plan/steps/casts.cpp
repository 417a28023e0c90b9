#include "plan/steps/casts.h"

#include "plan/steps/steps.h"

namespace tcmm {
namespace {

Scale add_cast(Operand& operand, const Pass& pass, Arena& arena, Casts& casts) {
  const Batch batch = distinct_matrices(operand.matrix, pass.problem.batch);
  const int64_t rows = operand.rows;
  const int64_t pitch = padded_pitch(pass.choice.config(), casts.k, 1);
  const int64_t spans = ceil_div(casts.k, kCastSpan);
  const int64_t bytes = batch.count() * rows * pitch;
  const Matrix codes = packed(arena.take(bytes), Dtype::Code8, rows, pitch, batch);
  void* factors = arena.take(batch.count() * spans * rows * size_of(Dtype::F32));
  const Matrix scales = packed(factors, Dtype::F32, spans, rows, batch).transposed();
  casts.of[casts.count++] = {operand, codes, scales, batch};
  operand = {.matrix = codes, .rows = operand.rows, .end = advance(codes.data, bytes)};
  return {.factors = scales};
}

}  // namespace

void add_casts(const Pass& pass, Arena& arena, Steps& steps) {
  Casts& casts = steps.casts;
  casts.k = steps.gemm.k;
  steps.scales = {.a = add_cast(steps.gemm.a, pass, arena, casts),
                  .b = add_cast(steps.gemm.b, pass, arena, casts),
                  .up = pass.problem.gated ? add_cast(steps.up, pass, arena, casts) : Scale{},
                  .scaling = Scaling::Lines,
                  .span_bits = kCastSpanBits};
}

}  // namespace tcmm
