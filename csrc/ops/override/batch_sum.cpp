#include "ops/override/batch_sum.h"

#include <ATen/OpMathType.h>

#include <algorithm>

#include "ops/backend/cuda.h"
#include "ops/backend/describe.h"
#include "ops/backend/handover.h"
#include "ops/override/override.h"
#include "plan/planner.h"

namespace tcmm::ops {
namespace {

constexpr int64_t kMostCopiedBytes = 16 << 20;

int64_t batches_at_once(const Call& call) {
  // The count decides the order of the sum, so under batch invariance it must not depend on sizes
  // or strides.
  if (override_is_invariant()) return 1;
  int64_t copied_bytes = 0;
  for (const auto& [operand, k_dim] : {std::pair(&call.a, 2), std::pair(&call.b, 1)}) {
    if (operand->stride(0) == operand->size(k_dim) * operand->stride(k_dim)) continue;
    if (std::ranges::count(operand->strides(), 0) > 0) return 1;  // A copy would expand it.
    copied_bytes += operand->size(1) * operand->size(2) * operand->element_size();
  }
  return std::max<int64_t>(copied_bytes == 0 ? call.a.size(0) : kMostCopiedBytes / copied_bytes, 1);
}

/// The call for `count` batches starting at `first`. They are concatenated along K, which may copy
/// each operand.
Call batches_as_one(const Call& call, int64_t first, int64_t count) {
  Call result = call;
  result.a = call.a.slice(0, first, first + count).transpose(0, 1).flatten(1);
  result.b = call.b.slice(0, first, first + count).flatten(0, 1);
  return result;
}

}  // namespace

Checked check_batch_sum(const Call& call) {
  check({.a = call.a, .b = call.b});
  return check(batches_as_one(call, 0, 1));
}

Outcome run_batch_sum(const Call& call, const Checked& checked, const Tensor& out) {
  const Description one_batch(batches_as_one(call, 0, 1), checked, {out});
  const Plan plan = make_plan(one_batch.first(), usable_gpu(call.a.get_device()));
  if (const char* reason = why_pytorch_runs(plan, call.a.scalar_type()))
    return {.why_pytorch = reason};

  const int64_t step = batches_at_once(call);
  const int64_t batches = call.a.size(0);
  const ScalarType dtype = step < batches ? at::toOpMathType(out.scalar_type()) : out.scalar_type();
  const Tensor sum = dtype == out.scalar_type() ? out : out.new_empty(out.sizes(), dtype);
  const auto add = [&](int64_t first) {
    Call part = batches_as_one(call, first, step);
    part.out_dtype = dtype;
    if (first > 0) {
      part.addend = sum;
      part.beta = 1;
    }
    return run_on_gpu(part, check(part), {sum}, /*may_hand_over=*/false);
  };
  Outcome outcome = add(0);
  for (int64_t first = step; first < batches; first += step) add(first);
  if (!sum.is_same(out)) out.copy_(sum);
  return outcome;
}

}  // namespace tcmm::ops
