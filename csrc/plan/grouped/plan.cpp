#include "plan/grouped/plan.h"

#include "core/error.h"
#include "plan/cost/candidate.h"
#include "plan/grouped/choice.h"
#include "plan/grouped/steps.h"
#include "plan/known_gpus.h"
#include "plan/schedule/shape.h"

namespace tcmm {
namespace {

Task mean_task(const Problem& problem, const Groups& groups) {
  const int64_t mean = ceil_div(int64_t{groups.length}, groups.count);
  const bool ragged_m = groups.ragged == Ragged::M;
  return {.m = ragged_m ? mean : problem.m,
          .n = problem.n,
          .k = ragged_m ? problem.k : mean,
          .matrices = groups.count,
          .a_matrices = groups.count,
          .b_matrices = groups.count,
          .dtype = problem.a.dtype,
          .out_dtype = problem.out.dtype,
          .output = {.fits_registers = true, .aligned = true, .activates = problem.gated},
          .gated = problem.gated,
          .options = problem.options};
}

/// Puts a problem in the shifted coordinates of schedule/grouped.h.
void shift(Problem& problem, const Groups& groups) {
  const bool ragged_m = groups.ragged == Ragged::M;
  for_each_matrix(problem, [&](Matrix& matrix, Axes axes) {
    const bool is_ragged = axes != (ragged_m ? Axes::KxN : Axes::MxN);
    const int64_t pitch = axes == Axes::MxK && !ragged_m ? matrix.col_stride : matrix.row_stride;
    const int64_t group_stride = matrix.batch_stride[0];
    matrix.batch_stride = {{is_ragged ? -pitch : 0, is_ragged ? pitch : 0, group_stride}};
  });
  (ragged_m ? problem.m : problem.k) = kRaggedExtent;
  problem.batch = {{{int64_t{kRaggedExtent} + 1, int64_t{groups.length} + 1, groups.count}}};
}

Operand ragged_operand(const Matrix& matrix, int64_t rows, bool k_major) {
  return {.matrix = matrix, .rows = static_cast<int>(rows), .access = {.k_major = k_major}};
}

void describe_operands(Pass& pass) {
  const Problem& problem = pass.problem;
  const bool ragged_m = pass.groups.ragged == Ragged::M;
  const auto weight = [&](const Matrix& matrix) {
    return operand_of(matrix.transposed(), problem.n, problem.k, problem.batch);
  };
  pass.a = ragged_operand(problem.a, problem.m, /*k_major=*/ragged_m);
  pass.b = ragged_m ? weight(problem.b)
                    : ragged_operand(problem.b.transposed(), problem.n, /*k_major=*/false);
  if (problem.gated) pass.up = weight(problem.up);
  pass.task.a = pass.a.access;
  pass.task.up = pass.task.b = pass.b.access;
}

}  // namespace

Plan make_grouped_plan(const Problem& problem, const Groups& groups, const Gpu& gpu) {
  Plan plan{.gpu = gpu,
            .main = {.problem = problem, .groups = groups, .task = mean_task(problem, groups)}};
  Pass& pass = plan.main;
  shift(pass.problem, groups);
  describe_operands(pass);
  pass.choice = choose_grouped(pass.task, groups, gpu);

  const Schedule::Shape shape = grouped_shape(pass);
  const double tiles =
      product(GroupedSchedule::most_entries(groups, shape), shape.multicast.blocks(),
              shape.clusters_n(), groups.ragged == Ragged::K ? shape.clusters_m() : 1);
  if (std::max({problem.m, problem.n, problem.k}) > kMaxExtent || tiles > kMaxExtent)
    refuse("a grouped product's sizes and its number of tiles may each be at most ", kMaxExtent);
  plan.workspace_bytes = lay_out_grouped(pass, nullptr).workspace_bytes;
  return plan;
}

const char* why_hand_over_groups(const Plan& plan) {
  const Task& mean = plan.main.task;
  if (!was_timed(plan.gpu)) return "tcmm was not timed on this GPU and build";
  // PyTorch's loop costs a few microseconds for each group, which such a product hides.
  const double most = mean.options.precision == Precision::Tf32 ? 0x1p27 : 0x1p29;
  if (!is_half(mean.dtype) && product(mean.m, mean.n, mean.k) > most)
    return "the groups are large enough for PyTorch's loop of products";
  return nullptr;
}

}  // namespace tcmm
