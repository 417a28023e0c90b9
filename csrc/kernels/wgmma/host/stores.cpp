#include "kernels/wgmma/host/stores.h"

#include "kernels/tensor_map.h"
#include "plan/families/wgmma/geometry.h"

namespace tcmm::wgmma {
namespace {

CUtensorMap map_of_rows(const Matrix& matrix, const Batch& batch, const Pass& pass) {
  const Config& config = pass.choice.config();
  const int columns = store_box_columns(config.output_columns(), size_of(matrix.dtype));
  const int rows = config.store == Store::Transposing ? kSwappedRowStep : kStoreBoxRows;
  // TMA stores whole chunks, and the rows of Exponentials are padded for it.
  const int64_t n =
      round_up(pass.problem.n, pass.task.output.exponentiates ? kLineAlignment / 2 : 1);
  return make_tensor_map(matrix, batch, {n, pass.problem.m, matrix.row_stride, columns, rows});
}

CUtensorMap map_of_tile_input(const Matrix& matrix, const Pass& pass) {
  const Problem& problem = pass.problem;
  if (!pass.choice.config().swaps()) return map_of_rows(matrix, problem.batch, pass);
  return make_tensor_map(
      matrix, problem.batch,
      {problem.n, problem.m, matrix.row_stride, kStoreBoxRows, kSwappedInputRows});
}

void describe_slope(const Pass& pass, Params& params) {
  const auto map_like_output = [&](const void* data) {
    Matrix matrix = pass.problem.out;
    matrix.data = const_cast<void*>(data);
    return map_of_rows(matrix, pass.problem.batch, pass);
  };
  params.tile_input.present = true;
  params.input_maps[kTileInput] = map_like_output(pass.slope.z);
  if (pass.slope.up == nullptr) return;
  params.output_maps[kSavedUp] = map_like_output(pass.slope.up);
  params.output_maps[kUpGradient] = map_like_output(pass.slope.up_grad);
}

}  // namespace

void describe_stores(const Pass& pass, Params& params) {
  const Problem& problem = pass.problem;
  if (pass.choice.split_k == SplitK::Workspace) {
    Matrix partials = params.gemm.output.matrix;
    partials.batch_stride[0] = params.gemm.output.split_stride;
    params.output_maps[kOut] = map_of_rows(partials, {{{pass.choice.splits, 1, 1}}}, pass);
    return;
  }
  const auto describe = [&](const Matrix& matrix, OutputMap map) {
    if (matrix.present()) params.output_maps[map] = map_of_rows(matrix, problem.batch, pass);
  };
  describe(problem.out, kOut);
  describe(problem.epilogue.preactivation, kPreactivation);
  describe(problem.up_product, kUpProduct);
  if (!pass.task.output.reads_matrix) return;
  if (pass.task.output.slopes) return describe_slope(pass, params);

  const Epilogue& epilogue = problem.epilogue;
  const bool adds_residual = epilogue.residual.present();
  const Matrix& input = adds_residual ? epilogue.residual : epilogue.addend;
  params.input_maps[kTileInput] = map_of_tile_input(input, pass);
  params.tile_input = {.present = true,
                       .dtype = input.dtype,
                       .batch_mask = batch_mask_of(input),
                       .factor = adds_residual ? 1 : epilogue.beta.narrow};
}

}  // namespace tcmm::wgmma
