#include "kernels/wgmma/host/selection.h"

#include <algorithm>
#include <array>
#include <bit>

#include "core/error.h"
#include "kernels/variant.h"
#include "kernels/wgmma/features.h"

namespace tcmm::wgmma {
namespace {

Fp8Loop fp8_loop(const Task& task, const Scales& scales) {
  if (is_half(task.dtype)) return kCastLoop;
  if (scales.a.code == Code::Int8) return kOtherCodesLoop;
  const bool is_e4m3 = !task.has_other_codes;
  if (scales.scaling == Scaling::AfterSum) return is_e4m3 ? kAfterSumLoop : kE5m2Loop;
  return is_e4m3 && scales.scaling == Scaling::Blocks ? kBlocksLoop : kOtherCodesLoop;
}

Features needs_of(const Choice& choice, const Params& params) {
  const Output& output = params.gemm.output;
  const Epilogue& epilogue = output.epilogue;
  const auto when = [](bool is_needed, Features feature) { return is_needed ? feature : 0; };
  return loop(params.variant) | when(choice.split_k != SplitK::None, kSplitsK) |
         when(!is_half(output.matrix.dtype), kWritesFloats) |
         when(params.tile_input.present, kAddsMatrix) |
         when(epilogue.activation != Activation::None || epilogue.preactivation.present(),
              kActivates) |
         when(params.store_path != StorePath::Tma || !epilogue.alpha.is_one, kAnyOutput) |
         when(choice.config().math == Math::Fp8 && params.gemm.k <= kScaleBlock, kOneKTile) |
         when(params.joined_starts[0] > 0, kJoinsWeights);
}

}  // namespace

int loop_variant(const Pass& pass, const Steps& steps) {
  const Config& config = pass.choice.config();
  const Dtype dtype = pass.task.dtype;
  if (config.math == Math::Fp8) return fp8_loop(pass.task, steps.scales);
  if (config.math == Math::Decoding) {
    const PackedWeight& weight = pass.packed.parts[0];
    const bool has_long_groups = weight.format == WeightFormat::Int4 &&
                                 config.tile.k == kLongGroup &&
                                 weight.group_bits >= std::countr_zero<unsigned>(kLongGroup);
    return packed_variant(weight.format, has_long_groups, dtype == Dtype::BF16);
  }
  return is_integer(dtype) ? int{dtype == Dtype::I8} : variant_of(steps.gemm);
}

Kernel select_kernel(const Choice& choice, const Params& params) {
  const Specialisations all(choice.config());
  const Features needs = needs_of(choice, params);
  const auto* found = std::ranges::find_if(all, [&](Features has) { return (needs & ~has) == 0; });
  if (found == all.end()) fail(choice.config().name, " has no kernel with the features ", needs);
  const auto index = static_cast<int>(found - all.begin());
  if (choice.config().grouped) return grouped_kernel_of(choice.config_index, index);
  constexpr std::array<decltype(&kernel_of_shard<0>), kShards> kFinders{
      kernel_of_shard<0>, kernel_of_shard<1>, kernel_of_shard<2>, kernel_of_shard<3>,
      kernel_of_shard<4>};
  return kFinders[shard_of(choice.config_index)](choice.config_index, index);
}

}  // namespace tcmm::wgmma
