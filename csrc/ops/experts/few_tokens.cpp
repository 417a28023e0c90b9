#include "ops/experts/few_tokens.h"

#include "ops/backend/cuda.h"
#include "ops/backend/settings.h"
#include "ops/check/memory.h"
#include "ops/grouped/cuda.h"
#include "ops/recording/recording.h"

namespace tcmm::ops {
namespace {

/// The second kernel has a block for each strip of the output's width. A narrow layer has too few
/// to use the memory's bandwidth, which matters only if each has much to read.
bool keeps_memory_busy(const ExpertLayer& layer, const Gpu& gpu) {
  constexpr int64_t kQuickBytes = 1 << 20;
  const Tensor& down = layer.down_weight;
  const int64_t chosen = std::min(layer.index.numel(), down.size(0));
  return 3 * ceil_div(down.size(1), few_tokens::kStripRows) >= int64_t{2} * gpu.sm_count ||
         chosen * few_tokens::kStripRows * down.size(2) * down.element_size() <= kQuickBytes;
}

bool suits(const ExpertLayer& layer, const Checked& gate) {
  const Tensor& x = layer.x;
  if (x.element_size() != 2 || x.size(0) > few_tokens::kMostTokens ||
      layer.index.numel() > few_tokens::kMostSlots || layer.index.numel() == 0) {
    return false;
  }
  const auto is_readable = [](const Tensor& weight) {
    // The kernels count a weight's strips and pieces in 32 bits.
    return weight.numel() > 0 && weight.size(1) < 1 << 22 && has_aligned_rows(weight) &&
           aligned_pitch(weight) == weight.size(-1);
  };
  // They round otherwise than the grouped kernels, which a larger batch would get.
  const Options options = resolve_options(gate.options, x.scalar_type());
  const Gpu gpu = usable_gpu(x.get_device());
  return !options.batch_invariant && !options.kernel && gpu.code_capability >= 80 &&
         !gpu.has_carveout && is_readable(layer.gate_up_weight) && is_readable(layer.down_weight) &&
         keeps_memory_busy(layer, gpu);
}

/// As the two grouped products that it replaces.
void record(const ExpertLayer& layer, const Checked& gate, const Tensor& activated) {
  const auto record_product = [&](const Call& call) {
    const Report report{.kernel = "experts",
                        .config = "experts_few_tokens",
                        .precision = std::string(name_of(Precision::Ieee)),
                        .shape = {call.b.size(0), call.a.size(0), call.b.size(2), call.b.size(1)},
                        .reason = "so few tokens need no sorting"};
    record_direct_call(call, gate, {}, {report});
  };
  const std::vector<Tensor> halves = layer.gate_up_weight.transpose(1, 2).tensor_split(2, -1);
  record_product({.a = layer.x.new_empty({activated.size(0), layer.x.size(1)}),
                  .b = halves[0],
                  .up = halves[1],
                  .activation = layer.activation,
                  .sequel = kGroupedSequel});
  record_product(
      {.a = activated, .b = layer.down_weight.transpose(1, 2), .sequel = kGroupedSequel});
}

}  // namespace

Tensor run_on_few_tokens(const ExpertLayer& layer, const Checked& gate) {
  if (!layer.x.is_cuda()) return {};
  check_storage(layer.gate_up_weight, "gate_up_weight");
  check_storage(layer.down_weight, "down_weight");
  if (!suits(layer, gate)) return {};
  const Tensor x = as_aligned_array(layer.x, "x");
  const Tensor index = as_aligned_array(layer.index, "index").to(at::kLong);
  const Tensor weight = as_aligned_array(layer.weight, "weight");
  const Tensor activated = x.new_empty({index.numel(), layer.down_weight.size(2)});
  Tensor out = x.new_empty(x.sizes());
  launch_job(few_tokens::Layer{.x = x.const_data_ptr(),
                               .gate_up = matrix_of(layer.gate_up_weight),
                               .down = matrix_of(layer.down_weight),
                               .index = index.const_data_ptr<int64_t>(),
                               .weights = weight.const_data_ptr(),
                               .has_wide_weights = weight.scalar_type() == at::kFloat,
                               .activated = activated.mutable_data_ptr(),
                               .out = out.mutable_data_ptr(),
                               .tokens = static_cast<int>(x.size(0)),
                               .per_token = static_cast<int>(index.size(1)),
                               .experts = static_cast<int>(layer.down_weight.size(0)),
                               .width = static_cast<int>(x.size(1)),
                               .inner = static_cast<int>(activated.size(1)),
                               .activation = gate.activation},
             x.get_device());
  if (is_recording()) record(layer, gate, activated);
  return out;
}

}  // namespace tcmm::ops
