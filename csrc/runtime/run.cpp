#include "runtime/run.h"

#include <vector>

#include "kernels/cross_entropy/cross_entropy.h"
#include "kernels/cublas/cublas.h"
#include "kernels/expand/expand.h"
#include "kernels/few_tokens/few_tokens.h"
#include "kernels/gate_backward/gate_backward.h"
#include "kernels/groups/groups.h"
#include "kernels/reduce/reduce.h"
#include "kernels/repack/repack.h"
#include "kernels/routing/routing.h"
#include "kernels/scale_rows/scale_rows.h"
#include "kernels/stream/stream.h"
#include "kernels/tiled/repair.h"
#include "kernels/tiled/tiled.h"
#include "kernels/tiny/tiny.h"
#include "kernels/to_fp8/to_fp8.h"
#include "kernels/wgmma/wgmma.h"
#include "kernels/wmma/wmma.h"
#include "plan/planner.h"
#include "plan/steps/real_form.h"
#include "plan/steps/retry.h"
#include "plan/steps/scaled_fp16.h"
#include "plan/steps/segments.h"

namespace tcmm {
namespace {

void launch_gemm(const Pass& pass, const Steps& steps, const Queue& queue) {
  switch (pass.choice.config().family) {
    case Family::Cublas: return cublas::launch(pass, steps, queue);
    case Family::Stream: return stream::launch(pass, steps, queue);
    case Family::Tiled: return tiled::launch(pass, steps, queue);
    case Family::Tiny: return tiny::launch(pass, steps, queue);
    case Family::Wmma: return wmma::launch(pass, steps, queue);
    case Family::Wgmma:
      if constexpr (TCMM_HOPPER != 0) wgmma::launch(pass, steps, queue);
  }
}

void settle_doubts(const Pass& pass, const Steps& steps, const Queue& queue) {
  if (has_retry(pass)) {
    const Retry retry = retry_of(pass, steps);
    repack::cut_again(retry.steps, queue);
    launch_gemm(retry.pass, retry.steps, queue);
  }
  tiled::repair(steps, queue);
}

void run_fallback(const Pass& pass, void* workspace, const Queue& queue) {
  const Pass fallback = fallback_of(pass, queue.gpu);
  const Steps steps = lay_out_fallback(fallback, workspace);
  repack::launch(steps.a_copy, steps.b_copy, queue);
  launch_gemm(fallback, steps, queue);
}

void launch_steps(const Pass& pass, const Steps& steps, void* workspace, const Queue& queue) {
  repack::launch(steps.a_copy, steps.b_copy, queue);
  if (steps.casts.count > 0) to_fp8::launch(steps.casts, queue);
  if (steps.verdict != nullptr) repack::judge_ranges(steps, queue);
  if (steps.prefill) reduce::launch(*steps.prefill, queue);
  if (pass.problem.k > 0) launch_gemm(pass, steps, queue);
  if (steps.verdict != nullptr) run_fallback(pass, workspace, queue);
  if (steps.doubts.tiles > 0) settle_doubts(pass, steps, queue);
  if (steps.reduction) reduce::launch(*steps.reduction, queue);
}

void run_pass(const Pass& pass, void* workspace, const Queue& queue) {
  if (pass.segment_length > 0) {
    const Segments segments = cut_into_segments(pass, workspace);
    void* rest = static_cast<char*>(workspace) + segments.partial_bytes;
    for (const Problem& product : segments.products)
      run_pass(plan_segment(product, queue.gpu), rest, queue);
    for (const Reduction& reduction : segments.reductions) reduce::launch(reduction, queue);
    return;
  }
  launch_steps(pass, lay_out(pass, workspace), workspace, queue);
}

void run_real_form(const Pass& pass, void* workspace, const Queue& queue) {
  const RealForm form = real_form(pass, workspace);
  repack::launch(form.a_copy, form.b_copy, queue);
  run_pass(make_plan(form.product, queue.gpu).main, advance(workspace, form.bytes), queue);
  if (form.epilogue) reduce::launch(*form.epilogue, queue);
}

void run_grouped(const Pass& pass, void* workspace, const Queue& queue) {
  const Steps steps = lay_out_grouped(pass, workspace);
  groups::launch(group_setup(pass, steps), queue);
  launch_gemm(pass, steps, queue);
}

}  // namespace

void run(const Plan& plan, const Resources& resources) {
  const Queue queue{resources.stream, plan.gpu, resources.cublas};
  if (plan.main.choice.config().grouped) return run_grouped(plan.main, resources.workspace, queue);
  if (is_empty(plan.main.problem)) return;
  if (plan.in_real_form) return run_real_form(plan.main, resources.workspace, queue);
  if (!plan.up) return run_pass(plan.main, resources.workspace, queue);

  Pass up = *plan.up;
  Pass main = plan.main;
  up.problem.out.data = main.problem.epilogue.multiplier.data = resources.workspace;
  void* rest = static_cast<char*>(resources.workspace) + plan.multiplier_bytes;
  run_pass(up, rest, queue);
  run_pass(main, rest, queue);
}

void run(std::span<const Plan> siblings, const Resources& resources) {
  std::vector<Steps> steps;
  Arena workspace(resources.workspace);
  for (const Plan& plan : siblings) {
    Steps next = lay_out(plan.main, workspace.take(plan.workspace_bytes));
    for (Steps& earlier : steps) share_casts(earlier, next);
    steps.push_back(next);
  }
  for (size_t index = 0; const Plan& plan : siblings)
    launch_steps(plan.main, steps[index++], nullptr, {resources.stream, plan.gpu});
}

void run(const Job& job, const Gpu& gpu, cudaStream_t stream) {
  // Each of the others is found in its argument's namespace.
  using reduce::launch;
  using repack::launch;
  std::visit([&](const auto& argument) { launch(argument, Queue{stream, gpu}); }, job);
}

}  // namespace tcmm
