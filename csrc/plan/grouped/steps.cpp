#include "plan/grouped/steps.h"

#include "plan/schedule/shape.h"

namespace tcmm {

Schedule::Shape grouped_shape(const Pass& pass) {
  Schedule::Shape shape = schedule_shape(pass.task, pass.choice);
  (pass.groups.ragged == Ragged::M ? shape.m : shape.k) = pass.groups.length;
  shape.matrices = 1;
  return shape;
}

Steps lay_out_grouped(const Pass& pass, void* workspace) {
  const Problem& problem = pass.problem;
  Steps steps{.gemm = {.k = static_cast<int>(problem.k),
                       .a = pass.a,
                       .b = pass.b,
                       .output = output_of(problem)},
              .up = pass.up};
  GroupTable& table = steps.groups;
  table.schedule =
      GroupedSchedule(pass.groups, grouped_shape(pass), pass.choice.config().has_fitted_height());
  steps.gemm.stream = StreamK(int64_t{table.schedule.items()} * pass.choice.cluster_size());
  Arena arena(workspace);
  table.items_taken = static_cast<uint32_t*>(arena.take(sizeof(uint32_t)));
  table.spans =
      static_cast<GroupSpan*>(arena.take(table.schedule.entries() * int64_t{sizeof(GroupSpan)}));
  steps.workspace_bytes = arena.used();
  return steps;
}

GroupSetup group_setup(const Pass& pass, const Steps& steps) {
  // A gate's kept product lies beside its pre-activation, in the same rows.
  const auto rows_of = [&](const Matrix& matrix) {
    const bool clears =
        pass.groups.ragged == Ragged::M && pass.groups.clears_tail && matrix.present();
    return GroupSetup::Rows{matrix.data, clears ? matrix.row_stride * size_of(matrix.dtype) : 0};
  };
  const Problem& problem = pass.problem;
  return {
      pass.groups, steps.groups, {rows_of(problem.out), rows_of(problem.epilogue.preactivation)}};
}

}  // namespace tcmm
