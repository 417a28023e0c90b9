#include "kernels/stream/stream.h"

#include "kernels/stream/dot.cuh"
#include "kernels/stream/half_mma.cuh"
#include "kernels/stream/mma.cuh"
#include "kernels/stream/narrow.cuh"
#include "kernels/stream/outer.cuh"

namespace tcmm::stream {
namespace {

/// Whether the operand's lines can be read in whole, aligned runs of `width` elements.
bool has_runs(const Operand& operand, int k, int width) {
  const int bytes = std::min(width * size_of(operand.matrix.dtype), kChunkBytes);
  return operand.access.contiguous && (operand.access.k_major ? k : operand.rows) % width == 0 &&
         is_aligned(operand.matrix, operand.pitch(), bytes);
}

int load_width(const Operand& operand, int k) {
  return has_runs(operand, k, kQuad) ? kQuad : has_runs(operand, k, 2) ? 2 : 1;
}

bool can_store_chunks(const Output& output) {
  const auto suits = [](const Matrix& matrix) {
    return !matrix.present() || (is_half(matrix.dtype) && matrix.col_stride == 1 &&
                                 is_aligned(matrix, matrix.row_stride, kChunkBytes));
  };
  const Epilogue& epilogue = output.epilogue;
  return output.n % kLaneColumns == 0 && !activates(epilogue) && suits(output.matrix) &&
         suits(epilogue.addend) && suits(epilogue.residual);
}

void launch_sliced(void (*kernel)(SlicedParams), const Pass& pass, const Gemm& gemm,
                   const Queue& queue) {
  const Task& task = pass.task;
  const Config& config = pass.choice.config();
  const int slices = slices_of(task, pass.choice);
  const int splits = workspace_splits(pass.choice);
  const int64_t blocks = blocks_per_split(task, pass.choice);
  const int tile_rows = is_dot(config) ? 1 : kThreads / slices * config.tile.m;
  const Operand& wide = b_is_wide(task) ? gemm.b : gemm.a;
  const SlicedParams params{
      .batch = gemm.batch,
      .k = gemm.k,
      .wide = wide,
      .narrow = b_is_wide(task) ? gemm.a : gemm.b,
      .output = gemm.output,
      .wide_tiles = Divisor(ceil_div(wide_rows(task), tile_rows)),
      .narrow_tiles = Divisor(ceil_div(narrow_rows(task), config.tile.n)),
      .blocks_per_split = Divisor(blocks),
      .splits = splits,
      .slice_bits = std::countr_zero<unsigned>(slices),
      .b_is_wide = b_is_wide(task),
      .loads_vectors = is_dot(config) ? dot_loads_chunks(task) : has_runs(wide, gemm.k, kQuad)};
  tcmm::launch(kernel, {blocks * splits, is_dot(config) ? kDotThreads : kThreads}, params, queue);
}

void launch_mma(void (*kernel)(MmaParams), const Pass& pass, const Gemm& gemm, const Queue& queue) {
  const Tile& tile = pass.choice.config().tile;
  const int splits = workspace_splits(pass.choice);
  const int64_t blocks = blocks_per_split(pass.task, pass.choice);
  const MmaParams params{
      .gemm = gemm,
      .column_tiles = Divisor(ceil_div(gemm.output.n, tile.n)),
      .row_tiles = Divisor(ceil_div(gemm.output.m, tile.m)),
      .blocks_per_split = Divisor(blocks),
      .splits = splits,
      .slice_bits = std::countr_zero<unsigned>(slices_of(pass.task, pass.choice)),
      .a_width = load_width(gemm.a, gemm.k),
      .b_width = load_width(gemm.b, gemm.k),
      .stores_chunks = can_store_chunks(gemm.output)};
  tcmm::launch(kernel, {blocks * splits, kThreads}, params, queue);
}

void launch_outer(void (*kernel)(OuterParams), const Pass& pass, const Gemm& gemm,
                  const Queue& queue) {
  const Config& config = pass.choice.config();
  const auto [across, down, depth] = outer_shape(pass.task, config);
  const int rows = down * config.tile.m;
  const int cols = across * config.tile.n;
  const int bytes = size_of(config.facts().accumulator());
  // An odd number of chunks puts neighbouring rows in different banks.
  const int pitch = (depth * bytes / kChunkBytes | 1) * kChunkBytes / bytes;
  const OuterParams params{.gemm = gemm,
                           .across = Divisor(across),
                           .down = down,
                           .depth_bits = std::countr_zero<unsigned>(depth),
                           .pitch = pitch,
                           .column_tiles = Divisor(ceil_div(gemm.output.n, cols)),
                           .row_tiles = Divisor(ceil_div(gemm.output.m, rows))};
  const Grid grid{blocks_per_split(pass.task, pass.choice), kThreads,
                  (rows + cols) * pitch * bytes};
  tcmm::launch(kernel, grid, params, queue);
}

}  // namespace

void launch(const Pass& pass, const Steps& steps, const Queue& queue) {
  visit_config<in_family<Family::Stream>>(pass.choice.config_index, [&](auto fixed) {
    if constexpr (is_dot(kConfigs[fixed])) {
      launch_sliced(dot<fixed>, pass, steps.gemm, queue);
    } else if constexpr (is_narrow(kConfigs[fixed])) {
      launch_sliced(narrow<fixed>, pass, steps.gemm, queue);
    } else if constexpr (kConfigs[fixed].streams_halves()) {
      launch_mma(half_mma<fixed>, pass, steps.gemm, queue);
    } else if constexpr (is_mma(kConfigs[fixed])) {
      launch_mma(mma<fixed>, pass, steps.gemm, queue);
    } else {
      launch_outer(outer<fixed>, pass, steps.gemm, queue);
    }
  });
}

}  // namespace tcmm::stream
