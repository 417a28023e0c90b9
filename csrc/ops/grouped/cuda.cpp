#include "ops/grouped/cuda.h"

#include "ops/backend/cuda.h"
#include "ops/backend/handover.h"
#include "ops/backend/settings.h"
#include "ops/check/memory.h"
#include "ops/recording/recording.h"
#include "plan/grouped/plan.h"

namespace tcmm::ops {
namespace {

Matrix biases_of(const Tensor& bias) {
  Matrix matrix = matrix_of(bias);
  matrix.batch_stride[0] = std::exchange(matrix.row_stride, 0);
  return matrix;
}

Tensor new_with_aligned_rows(const Tensor& like) {
  c10::DimVector padded(like.sizes());
  padded.back() = aligned_pitch(like);
  return like.new_empty(padded).narrow(-1, 0, like.size(-1));
}

/// An operand as the kernels read it: in aligned lines, which are its rows unless it is transposed.
class AlignedOperand {
 public:
  AlignedOperand(const Tensor& tensor, bool is_transposed)
      : lines_(is_transposed ? tensor.transpose(-1, -2) : tensor), is_transposed_(is_transposed) {}

  /// The matrices of a weight are read along whichever dimension allows it.
  static AlignedOperand of_weight(const Tensor& weight) {
    return {weight, !has_aligned_rows(weight) && weight.stride(1) == 1};
  }

  bool needs_copy() const { return !has_aligned_rows(lines_); }

  /// Valid while this object lives. A dimension of size 1 gets the stride that kernels expect.
  Matrix describe() {
    if (needs_copy()) lines_ = with_aligned_rows(lines_);
    Matrix matrix = matrix_of(lines_);
    matrix.col_stride = 1;
    if (lines_.size(-2) == 1) matrix.row_stride = aligned_pitch(lines_);
    return is_transposed_ ? matrix.transposed() : matrix;
  }

 private:
  Tensor lines_;
  bool is_transposed_;
};

/// A sum of no terms becomes a sum of one zero, which still takes the bias.
Call with_some_terms(Call call) {
  if (call.a.size(1) > 0) return call;
  const auto zeros_for = [](const Tensor& operand, int64_t dim) {
    c10::DimVector shape(operand.sizes());
    shape[dim] = 1;
    return operand.new_zeros(shape);
  };
  call.a = zeros_for(call.a, 1);
  call.b = zeros_for(call.b, call.b.dim() - 2);
  if (call.up.defined()) call.up = call.b;
  return call;
}

}  // namespace

Matrix matrix_of(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  const bool has_groups = tensor.dim() == 3 && tensor.size(0) > 1;
  return {.data = const_cast<void*>(tensor.const_data_ptr()),
          .row_stride = tensor.stride(-2),
          .col_stride = tensor.stride(-1),
          .batch_stride = {{has_groups ? tensor.stride(0) : 0}},
          .dtype = to_dtype(tensor.scalar_type())};
}

bool has_aligned_rows(const Tensor& tensor) {
  return access_by_rows(matrix_of(tensor), tensor.size(-2), tensor.size(-1)).aligned;
}

int64_t aligned_pitch(const Tensor& tensor) {
  return round_up(tensor.size(-1), kLineAlignment / tensor.element_size());
}

// ATen's copy is several times slower at transposing.
Tensor with_aligned_rows(const Tensor& tensor) {
  Tensor result = new_with_aligned_rows(tensor);
  if (tensor.numel() == 0 || tensor.numel() > kMaxExtent || tensor.stride(-1) == 1)
    return result.copy_(tensor);
  const Batch batch{{{tensor.dim() == 3 ? tensor.size(0) : 1, 1, 1}}};
  const int64_t rows = tensor.size(-2);
  const Copy copy{.kind = CopyKind::Gather,
                  .source = operand_of(matrix_of(tensor), rows, tensor.size(-1), batch),
                  .target = {.matrix = matrix_of(result), .rows = static_cast<int>(rows)},
                  .batch = batch,
                  .k = static_cast<int>(tensor.size(-1))};
  launch_job(copy, tensor.get_device());
  return result;
}

Outcome run_groups_on_gpu(const Call& given, const Checked& checked, const Tensor& offs,
                          const Outputs& outputs, bool may_hand_over) {
  for_each_input(given, [](const Tensor& input, const char* name) { check_storage(input, name); });
  check_storage(offs, "offs");
  if (outputs.out.numel() == 0 || offs.numel() == 0) {
    for (const OutputRole& output : kOutputs) {
      if ((outputs.*output.tensor).defined()) (outputs.*output.tensor).zero_();
    }
    return {};
  }
  const Options options = resolve_options(checked.options, given.a.scalar_type());
  may_hand_over = may_hand_over && pytorch_can_honour(options, given.a.scalar_type());
  const bool ragged_m = given.b.dim() == 3;
  // PyTorch's own kernel would leave the tail unwritten too.
  const Groups groups{.ragged = ragged_m ? Ragged::M : Ragged::K,
                      .ends = offs.const_data_ptr<int32_t>(),
                      .stride = offs.stride(0),
                      .count = static_cast<int>(offs.size(0)),
                      .length = static_cast<int>(given.a.size(ragged_m ? 0 : 1)),
                      .clears_tail = !may_hand_over};
  const Call call = with_some_terms(given);

  AlignedOperand a(call.a, /*is_transposed=*/!ragged_m);
  AlignedOperand b = ragged_m ? AlignedOperand::of_weight(call.b)
                              : AlignedOperand(call.b, /*is_transposed=*/false);
  AlignedOperand up = call.up.defined() ? AlignedOperand::of_weight(call.up) : b;
  const bool copies_a = a.needs_copy();
  const bool copies_b = b.needs_copy();
  if (may_hand_over && (copies_a || copies_b))
    return {.why_pytorch = "tcmm would copy an operand of this layout"};
  const bool pads_out = aligned_pitch(outputs.out) != outputs.out.size(-1);
  const Tensor out = pads_out ? new_with_aligned_rows(outputs.out) : outputs.out;

  const Problem problem{.m = call.a.size(0),
                        .n = call.b.size(-1),
                        .k = call.a.size(1),
                        .a = a.describe(),
                        .b = b.describe(),
                        .out = matrix_of(out),
                        .epilogue = {.addend = biases_of(call.addend),
                                     .preactivation = matrix_of(outputs.preactivation),
                                     .activation = checked.activation},
                        .gated = call.up.defined(),
                        .up = call.up.defined() ? up.describe() : Matrix{},
                        .up_product = matrix_of(outputs.up_product),
                        .options = options};
  const char* why_pytorch = nullptr;
  const std::optional<Plan> plan = plan_and_launch(
      [&](const Gpu& gpu) {
        const Plan chosen = make_grouped_plan(problem, groups, gpu);
        why_pytorch = may_hand_over ? why_hand_over_groups(chosen) : nullptr;
        return why_pytorch == nullptr ? std::optional(chosen) : std::nullopt;
      },
      call.a.get_device());
  if (!plan) return {.why_pytorch = why_pytorch};
  if (pads_out) outputs.out.copy_(out);
  if (!is_recording()) return {};

  Report report = report_of_groups(*plan, problem);
  if (copies_a) report.copies.emplace_back("a");
  if (copies_b) report.copies.emplace_back("b");
  return {report};
}

}  // namespace tcmm::ops
