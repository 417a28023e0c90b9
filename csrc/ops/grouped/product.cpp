// `grouped_mm`, and the kernels of its primitive.
#include "ops/grouped/product.h"

#include <torch/library.h>

#include "core/error.h"
#include "core/groups.h"
#include "ops/backend/backend.h"
#include "ops/check/memory.h"
#include "ops/grouped/cuda.h"
#include "ops/primitives/primitives.h"
#include "ops/recording/recording.h"

namespace tcmm::ops {
namespace {

void check_bias_of_groups(const Call& call, const c10::SymInt& groups, ScalarType out_dtype) {
  const Tensor& bias = call.addend;
  check_placement(bias, "bias", call);
  const c10::SymInt width = call.a.dim() == 3 ? call.a.sym_size(1) : call.b.sym_size(-1);
  if (!same_shape(bias.sym_sizes(), {groups, width}))
    refuse("bias of shape ", bias.sym_sizes(), " must be [", groups, ", ", width, "]");
  if (bias.scalar_type() != call.a.scalar_type() && bias.scalar_type() != out_dtype) {
    refuse("bias is ", dtype_name(bias.scalar_type()),
           ", but must have the dtype of the inputs or of the output");
  }
}

void compute_groups_on_cpu(const Call& call, const Tensor& offs, const Tensor& out) {
  const bool ragged_m = call.b.dim() == 3;
  const int64_t length = call.a.size(ragged_m ? 0 : 1);
  const auto ends = offs.accessor<const int32_t, 1>();
  int64_t start = 0;
  for (int64_t group = 0; group < ends.size(0); start = ends[group++]) {
    const int64_t end = ends[group];
    if (end < start || end > length) {
      refuse("offs must not fall, be negative or exceed the ragged dimension, ", length,
             ", but offs[", group, "] is ", end);
    }
    if (ragged_m && end == start) continue;
    Call one = call;
    one.a = call.a.slice(ragged_m ? 0 : 1, start, end);
    one.b = ragged_m ? call.b[group] : call.b.slice(0, start, end);
    if (call.addend.defined()) one.addend = call.addend[group];
    kCpuBackend.compute(one, check(one), {ragged_m ? out.slice(0, start, end) : out[group]});
  }
  if (ragged_m) out.slice(0, start).zero_();
}

Tensor grouped_product(const Call& call, const Tensor& offs) {
  const Checked checked = check_grouped(call, offs);
  if (call.a.dim() != 2) refuse("a primitive takes a matrix a; grouped_mm takes other forms");
  Tensor out = call.a.new_empty_symint(checked.shape, checked.out_dtype);
  if (!out.is_meta()) compute_grouped(call, checked, offs, {out});
  return out;
}

Tensor grouped_operator(const Tensor& a, const Tensor& b, const Tensor& offs,
                        const OptionalTensor& bias, OptionalDtype out_dtype, OptionalName precision,
                        OptionalName kernel, OptionalFlag batch_invariant) {
  const Call call{.a = a,
                  .b = b,
                  .addend = or_undefined(bias),
                  .out_dtype = out_dtype,
                  .options = {precision, kernel, batch_invariant}};
  check_grouped(call, offs);
  return with_ragged_rows(call, [&](const Call& form) { return dispatch_grouped(form, offs); });
}

void register_grouped_kernel(torch::Library& library) {
  library.impl("_grouped_product", &with_grouped_schema<grouped_product>);
}

}  // namespace

Checked check_grouped(const Call& call, const Tensor& offs) {
  const Tensor& a = call.a;
  const Tensor& b = call.b;
  Call operands = call;
  operands.addend = Tensor();
  Checked checked = check(operands);
  if (std::min(a.dim(), b.dim()) != 2 || std::max(a.dim(), b.dim()) > 3) {
    refuse("a grouped product takes a 2-D and a 2-D or 3-D operand, but got shapes ", a.sym_sizes(),
           " and ", b.sym_sizes());
  }
  if (!a.is_floating_point())
    refuse("a grouped product needs floating-point inputs, not ", dtype_name(a.scalar_type()));
  check_placement(offs, "offs", call);
  if (offs.dim() != 1 || offs.scalar_type() != at::kInt) {
    refuse("offs must be a 1-D int32 tensor, but is ", dtype_name(offs.scalar_type()), " of shape ",
           offs.sym_sizes());
  }

  const c10::SymInt groups = offs.sym_size(0);
  if (checked.shape.size() == 2) {
    checked.shape.insert(checked.shape.begin(), groups);
  } else if (expect_equal(checked.shape[0], groups)) {
    checked.shape.erase(checked.shape.begin());
  } else {
    refuse("offs has ", groups, " groups, but the 3-D operand has ", checked.shape[0]);
  }
  const c10::SymInt length = a.dim() == 3 ? b.sym_size(1) : a.sym_size(b.dim() == 3 ? 0 : 1);
  if (TORCH_STATICALLY_KNOWN_TRUE(length.max(groups).sym_gt(kRaggedExtent)))
    refuse("the ragged dimension and the number of groups may each be at most ", kRaggedExtent);
  if (call.addend.defined()) check_bias_of_groups(call, groups, checked.out_dtype);
  return checked;
}

void compute_grouped(const Call& call, const Checked& checked, const Tensor& offs,
                     const Outputs& outputs) {
  if (!call.a.is_cuda()) {
    check_storage(offs, "offs");
    return compute_groups_on_cpu(call, offs, outputs.out);
  }
  const Outcome outcome = run_groups_on_gpu(call, checked, offs, outputs, /*may_hand_over=*/false);
  if (!outcome.report) return;
  Call described = call;
  described.sequel = kGroupedSequel;
  // A recording would take the bias, which has a row for each group, for a matrix to add.
  if (call.addend.defined()) described.addend = call.addend[0];
  record_direct_call(described, checked, outputs, outcome);
}

Tensor dispatch_grouped(const Call& call, const Tensor& offs) {
  static const auto handle =
      find_operator<decltype(with_grouped_schema<grouped_product>)>("tcmm::_grouped_product");
  const bool wide = call.out_dtype && *call.out_dtype != call.a.scalar_type();
  const auto& [precision, kernel, batch_invariant] = call.options;
  return handle.call(call.a, call.b, offs, or_none(call.addend),
                     wide ? OptionalFlag(true) : std::nullopt, precision, kernel, batch_invariant);
}

TORCH_LIBRARY_IMPL(tcmm, CompositeImplicitAutograd, library) {
  library.impl("grouped_mm", TORCH_FN(grouped_operator));
}
TORCH_LIBRARY_IMPL(tcmm, CPU, library) { register_grouped_kernel(library); }
TORCH_LIBRARY_IMPL(tcmm, CUDA, library) { register_grouped_kernel(library); }
TORCH_LIBRARY_IMPL(tcmm, Meta, library) { register_grouped_kernel(library); }

}  // namespace tcmm::ops
