#include "plan/steps/steps.h"

#include <algorithm>

#include "plan/families/rules.h"
#include "plan/schedule/shape.h"
#include "plan/schedule/splits.h"
#include "plan/steps/retry.h"
#include "plan/steps/scaled_fp16.h"

namespace tcmm {
namespace {

/// Plans the copy, and points `operand` at it.
Copy redirect(Operand& operand, const Pass& pass, Arena& arena) {
  const Config& config = pass.choice.config();
  const int64_t k = pass.problem.k;
  Copy copy{.kind = copy_kind(config, operand.matrix.dtype, operand.access),
            .source = operand,
            .batch = distinct_matrices(operand.matrix, pass.problem.batch),
            .k = static_cast<int>(k)};
  const bool k_major = copy.kind != CopyKind::Realign || operand.access.k_major;
  const Dtype dtype = copied_dtype(copy.kind, operand.matrix.dtype);
  const int planes = has_retry(pass) ? kRetryPlanes : config.facts().planes(pass.task.dtype);
  const int64_t lines = k_major ? int64_t{operand.rows} * planes : k;
  const int64_t pitch = padded_pitch(config, k_major ? k : operand.rows, size_of(dtype));
  const int64_t bytes = copy.batch.count() * lines * pitch * size_of(dtype);
  const Matrix target = row_major(arena.take(bytes), dtype, lines, pitch, copy.batch);
  copy.target = operand = {.matrix = k_major ? target : target.transposed(),
                           .rows = operand.rows,
                           .access = {.k_major = k_major},
                           .end = advance(target.data, bytes)};
  return copy;
}

void place_ranges(Copy& copy, Arena& arena) {
  const int64_t rows = copy.source.rows;
  copy.ranges =
      static_cast<RowRange*>(arena.take(copy.batch.count() * rows * int64_t{sizeof(RowRange)}));
  copy.range_stride = row_major(nullptr, Dtype::F32, rows, 1, copy.batch).batch_stride;
}

}  // namespace

Output output_of(const Problem& problem) {
  return {.m = static_cast<int>(problem.m),
          .n = static_cast<int>(problem.n),
          .plain = is_plain(problem.epilogue),
          .matrix = problem.out,
          .epilogue = problem.epilogue};
}

void add_reduction(const Pass& pass, int splits, Arena& arena, Steps& steps) {
  const Problem& problem = pass.problem;
  const Dtype dtype = accumulator_of(problem.a.dtype);
  const int64_t elements = problem.batch.count() * problem.m * problem.n;
  const Matrix partials = row_major(arena.take(splits * elements * size_of(dtype)), dtype,
                                    problem.m, problem.n, problem.batch);
  Output& output = steps.gemm.output;
  steps.reduction = {partials, splits, elements, problem.batch, output};
  output = {.m = output.m, .n = output.n, .matrix = partials, .split_stride = elements};
}

void add_tile_steps(const Pass& pass, Arena& arena, Steps& steps) {
  const Choice& choice = pass.choice;
  steps.gemm.schedule = Schedule(schedule_shape(pass.task, choice));
  steps.gemm.stream = StreamK(steps.gemm.schedule.items());
  if (choice.split_k == SplitK::Workspace) add_reduction(pass, choice.splits, arena, steps);
  if (choice.split_k != SplitK::Stream) return;
  steps.gemm.stream = pass.stream;
  const int64_t counters = pass.stream.cut_tiles() * PartialTiles::kMostWarps;
  steps.gemm.partial_tiles = {
      .accumulators = arena.take(partial_tile_bytes(pass.stream, choice.config())),
      .arrivals = static_cast<uint64_t*>(arena.take(counters * int64_t{sizeof(uint64_t)}))};
}

Steps lay_out(const Pass& pass, void* workspace) {
  const Problem& problem = pass.problem;
  const Choice& choice = pass.choice;
  const MathFacts math = choice.config().facts();
  Arena arena(workspace);
  Steps steps{.gemm = {.batch = problem.batch,
                       .k = static_cast<int>(problem.k),
                       .a = pass.a,
                       .b = pass.b,
                       .output = output_of(problem)},
              .up = pass.up,
              .scales = pass.scales,
              .precision = math.precision};
  if (is_empty(problem)) return steps;
  if (problem.k == 0) {
    add_reduction(pass, 0, arena, steps);
    return steps;
  }
  if (choice.config().math == Math::ScaledFp16) steps.verdict = place_verdict(arena);
  if (steps.verdict != nullptr) steps.condition = {&steps.verdict->fits_fp16, 1};
  if (math.casts(pass.task.dtype)) {
    add_casts(pass, arena, steps);
  } else {
    if (choice.copy_a) steps.a_copy = redirect(steps.gemm.a, pass, arena);
    if (choice.copy_b) steps.b_copy = redirect(steps.gemm.b, pass, arena);
  }
  if (math.scales_rows()) {
    // The copy kernels clear all that lies between the two operands' ranges.
    place_ranges(steps.a_copy, arena);
    if (math.pieces > 1) steps.doubts = place_counters(steps.gemm, arena);
    place_ranges(steps.b_copy, arena);
    if (math.pieces > 1) place_masks(steps.doubts, arena);
  }
  rules_of(choice.config().family).add_steps(pass, arena, steps);
  steps.workspace_bytes = arena.used();
  return steps;
}

int64_t workspace_bytes(const Pass& pass, const Gpu& gpu) {
  // Most passes need no workspace, and calling `lay_out` for them would add noticeable host time.
  const Choice& choice = pass.choice;
  const bool needs_none = !choice.copy_a && !choice.copy_b && choice.split_k != SplitK::Workspace &&
                          choice.split_k != SplitK::Stream &&
                          choice.config().load != Load::ByLibrary;
  if (needs_none) return 0;
  const int64_t bytes = lay_out(pass, nullptr).workspace_bytes;
  // An empty product takes no workspace, and has no fallback.
  if (choice.config().math != Math::ScaledFp16 || bytes == 0) return bytes;
  return std::max(bytes, lay_out_fallback(fallback_of(pass, gpu), nullptr).workspace_bytes);
}

}  // namespace tcmm
