#include "ops/cross_entropy/exponentials.h"

#include "ops/backend/backend.h"
#include "ops/backend/cuda.h"
#include "ops/backend/describe.h"
#include "ops/backend/lazy.h"
#include "ops/check/memory.h"
#include "ops/recording/recording.h"
#include "plan/fusions.h"

namespace tcmm::ops {
namespace {

/// Uninitialised room for `count` values.
template <class T>
struct Scratch {
  Scratch(int64_t count, const Tensor& like)
      : bytes(kCudaBackend.allocate({count * int64_t{sizeof(T)}}, at::kByte, like)) {}

  T* data() const { return static_cast<T*>(bytes.mutable_data_ptr()); }

  Tensor bytes;
};

}  // namespace

bool try_exponentials(const Loss& loss, const Tensor& losses, const Tensor& slopes,
                      const Tensor& kept_logits) {
  if (!slopes.is_cuda() || loss.softcap || loss.label_smoothing > 0) return false;
  const Call call{.a = loss.x,
                  .b = loss.weight.t(),
                  .addend = loss.bias,
                  .options = loss.product_options(),
                  .sequel = "cross-entropy, exponentials"};
  const Checked checked = check(call);
  const Outputs outputs{slopes.narrow(1, 0, loss.weight.size(0)), kept_logits};
  check_storage(call, checked, outputs);
  if (has_lazy_tensor(call, outputs)) return false;
  const c10::DeviceIndex device = slopes.get_device();
  const Problem problem = Description(call, checked, outputs).first();
  std::optional<FusedPlan> fused = plan_with_exponentials(problem, usable_gpu(device));
  if (!fused) return false;

  const Scratch<Exponentials::Row> rows(problem.m, slopes);
  const Scratch<Exponentials::TileSum> tile_sums(
      problem.m * ceil_div(problem.n, Exponentials::kTileColumns), slopes);
  const Tensor target = loss.target.contiguous();
  const auto classes = static_cast<int>(problem.n);
  launch_job(cross_entropy::TargetLogits{.x = problem.a,
                                         .weight = problem.b,
                                         .bias = problem.epilogue.addend,
                                         .targets = target.const_data_ptr<int64_t>(),
                                         .rows = rows.data(),
                                         .count = problem.m,
                                         .width = static_cast<int>(problem.k),
                                         .classes = classes,
                                         .ignore_index = loss.ignore_index},
             device);
  fused->plan.main.exponentials = {rows.data(), tile_sums.data()};
  if (!try_to_launch(fused->plan, device)) return false;
  launch_job(cross_entropy::TileSums{.rows = rows.data(),
                                     .tile_sums = tile_sums.data(),
                                     .slopes = {slopes.mutable_data_ptr(), slopes.size(1)},
                                     .losses = losses.mutable_data_ptr<float>(),
                                     .count = problem.m,
                                     .classes = classes},
             device);
  if (is_recording()) record_direct_call(call, checked, outputs, {report(fused->plan)});
  return true;
}

}  // namespace tcmm::ops
