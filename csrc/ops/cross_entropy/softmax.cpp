#include "ops/cross_entropy/softmax.h"

#include <ATen/core/Reduction.h>
#include <ATen/ops/cross_entropy_loss.h>

#include "ops/backend/cuda.h"
#include "ops/check/check.h"

namespace tcmm::ops {
namespace {

void write_losses_on_gpu(const Loss& loss, const Tensor& logits, const Tensor& losses,
                         const Tensor& slopes) {
  const auto aligned_rows = [](const Tensor& matrix) -> cross_entropy::AlignedRows {
    if (!matrix.defined()) return {};
    return {matrix.mutable_data_ptr(), matrix.stride(0)};
  };
  const Tensor target = loss.target.contiguous();
  const cross_entropy::Rows rows{.logits = aligned_rows(logits),
                                 .slopes = aligned_rows(slopes),
                                 .targets = target.const_data_ptr<int64_t>(),
                                 .losses = losses.mutable_data_ptr<float>(),
                                 .count = logits.size(0),
                                 .classes = static_cast<int>(logits.size(1)),
                                 .dtype = to_dtype(logits.scalar_type()),
                                 .ignore_index = loss.ignore_index,
                                 .smoothing = static_cast<float>(loss.label_smoothing),
                                 .softcap = static_cast<float>(loss.softcap.value_or(0)),
                                 .slope_scale = static_cast<float>(loss.slope_scale())};
  launch_job(rows, logits.get_device());
}

void write_losses_on_cpu(const Loss& loss, const Tensor& logits, const Tensor& losses,
                         const Tensor& slopes) {
  Tensor z = logits.to(at::kFloat);
  if (loss.softcap) z = z.div(*loss.softcap).tanh_().mul_(*loss.softcap);
  losses.copy_(at::cross_entropy_loss(z, loss.target, {}, at::Reduction::None, loss.ignore_index,
                                      loss.label_smoothing));
  if (!slopes.defined()) return;

  const int64_t classes = logits.size(1);
  const Tensor is_ignored = loss.target.eq(loss.ignore_index).unsqueeze(1);
  const Tensor target = loss.target.unsqueeze(1).masked_fill(is_ignored, 0);
  const Tensor slope = z.softmax(1).sub_(loss.label_smoothing / classes);
  slope.scatter_(1, target, loss.label_smoothing - 1, "add");
  if (loss.softcap) slope.mul_(z.div_(*loss.softcap).square_().neg_().add_(1));
  slope.mul_(loss.slope_scale()).masked_fill_(is_ignored, 0);
  slopes.zero_().narrow(1, 0, classes).copy_(slope);
}

}  // namespace

void write_losses(const Loss& loss, const Tensor& logits, const Tensor& losses,
                  const Tensor& slopes) {
  (logits.is_cuda() ? write_losses_on_gpu : write_losses_on_cpu)(loss, logits, losses, slopes);
  if (slopes.defined() && loss.has_row_factors()) slopes.select(1, -1).fill_(1);
}

}  // namespace tcmm::ops
