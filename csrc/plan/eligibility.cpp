#include "plan/eligibility.h"

#include <algorithm>
#include <string>

#include "core/enumerators.h"
#include "core/error.h"
#include "plan/store_path.h"

namespace tcmm {
namespace {

std::optional<Family> claimant_of(const Task& task, const Gpu& gpu) {
  for (const Family family : kEnumerators<Family>) {
    if (rules_of(family).claim(task, gpu) != nullptr) return family;
  }
  return std::nullopt;
}

bool is_named_by(const ForcedKernel& kernel, int config_index) {
  return kConfigs[config_index].family == kernel.family &&
         kernel.config_index.value_or(config_index) == config_index;
}

/// Such as "'bf16x6' or 'fp16x3'": the modes that `kernel` needs in order to take `dtype`.
std::string modes_of(const ForcedKernel& kernel, Dtype dtype) {
  std::string list;
  for (const Precision precision : kEnumerators<Precision>) {
    const bool is_needed = std::ranges::any_of(kConfigs, [&](const Config& config) {
      return config.family == kernel.family && config.serves(dtype) &&
             config.facts().precision == precision;
    });
    if (is_needed && precision != Precision::Ieee)
      list += concat(list.empty() ? "'" : " or '", name_of(precision), "'");
  }
  return list;
}

std::string dtypes_of(const ForcedKernel& kernel) {
  std::string list;
  for (const Dtype dtype : kEnumerators<Dtype>) {
    bool is_served = false;
    for (int index = 0; index < kConfigCount; ++index)
      is_served |= is_named_by(kernel, index) && kConfigs[index].serves(dtype);
    if (!is_served || dtype == Dtype::Code8) continue;
    list += concat(list.empty() ? "" : ", ", name_of(dtype));
    if (const std::string modes = modes_of(kernel, dtype); !modes.empty() && !is_half(dtype))
      list += concat(" (with precision ", modes, ")");
  }
  return list;
}

bool suits_fp8(const Config& config, const Task& task) {
  if (config.math == Math::Fp8Fast) return task.span == Span::Whole;
  const bool has_codes = task.dtype == Dtype::Code8;
  if (config.has_one_accumulator_set())
    return has_codes && task.span != Span::WholeInt32 && task.scaling == Scaling::AfterSum;
  if (has_codes) return config.store == Store::Linear;
  // Sizes decide between fp8 and half precision, and under batch invariance they may not.
  return !task.options.batch_invariant;
}

/// Completes the sentence "The kernel cannot run this product: ...".
std::string in_words(Obstacle obstacle, const Task& task, const Gpu& gpu) {
  const ForcedKernel kernel = task.options.kernel.value_or(ForcedKernel{});
  const std::string card = concat("the ", gpu.name, " (compute capability ", gpu.capability / 10,
                                  ".", gpu.capability % 10, ")");
  switch (obstacle) {
    case Obstacle::Dtype:
      return concat("it takes ", dtypes_of(kernel), ", not ", name_of(task.dtype));
    case Obstacle::Precision:
      if (is_half(task.dtype)) return "it needs precision 'fp8'";
      return concat(name_of(task.dtype), " runs on tensor cores only with precision ",
                    modes_of(kernel, task.dtype));
    case Obstacle::NotHopper: return concat("it needs a Hopper GPU (9.0), not ", card);
    case Obstacle::NotBuilt:
      return concat("this build has no such code for ", card,
                    "; rebuild with it in TORCH_CUDA_ARCH_LIST");
    case Obstacle::NotAmpere:
      return concat("it needs compute capability 8.0, and the code that runs on ", card,
                    " is for 7.5");
    case Obstacle::NoBf16:
      return concat(
          "bfloat16 on tensor cores needs compute capability 8.0, and the code that runs on ", card,
          " is for 7.5");
    case Obstacle::SharedMemory: return concat("it needs more shared memory than ", card, " has");
    case Obstacle::BatchInvariance:
      return concat("cuBLAS cannot honour batch_invariant=True for ", name_of(task.dtype));
    case Obstacle::None: break;
  }
  return "it would need 2^31 tiles or more, or a copy of 32 GB or more";
}

}  // namespace

Eligibility::Eligibility(const Task& task, const Gpu& gpu)
    : task_(task), gpu_(gpu), claimant_(claimant_of(task, gpu)) {
  // Tensor cores and CUDA cores round differently. Under batch invariance only the dtype and K may
  // decide between them, so tensor cores run whenever they can. Integers are exact on both.
  excludes_cuda_cores_ = task.options.batch_invariant && !is_integer(task.dtype) &&
                         std::ranges::any_of(kConfigs, [&](const Config& config) {
                           const MathFacts math = config.facts();
                           return math.units == Units::TensorCores && task.k >= math.shortest_k &&
                                  obstacle(config) == Obstacle::None;
                         });
}

bool Eligibility::admits(int config_index) const {
  return obstacle(kConfigs[config_index]) == Obstacle::None && is_wanted(config_index);
}

void Eligibility::refuse_task() const {
  Obstacle nearest = Obstacle::Dtype;
  for (int index = 0; index < kConfigCount; ++index) {
    if (is_wanted(index)) nearest = std::max(nearest, obstacle(kConfigs[index]));
  }
  const std::string cause = in_words(nearest, task_, gpu_);
  const auto& forced = task_.options.kernel;
  if (!forced) refuse("no kernel can run this product: ", cause);
  refuse("kernel '",
         forced->config_index ? kConfigs[*forced->config_index].name : name_of(forced->family),
         "' cannot run this product: ", cause);
}

bool Eligibility::is_wanted(int config_index) const {
  const Config& config = kConfigs[config_index];
  if (!is_made_for_task(config_index)) return false;
  if (const auto& forced = task_.options.kernel) {
    // Forcing a specialised configuration (such as a gated one) on an ungated task that it does
    // not suit forces only its family.
    const int named = forced->config_index.value_or(config_index);
    return config.family == forced->family &&
           (named == config_index || (!task_.gated && !is_made_for_task(named)));
  }
  if (claimant_) return config.family == *claimant_;
  const MathFacts math = config.facts();
  if (task_.k < math.shortest_k || (excludes_cuda_cores_ && math.units == Units::CudaCores))
    return false;
  return rules_of(config.family).is_considered(config, task_, gpu_);
}

bool Eligibility::is_made_for_task(int config_index) const {
  const Config& config = kConfigs[config_index];
  if (config.grouped) return false;
  if ((config.load == Load::Packed) != (task_.weight_format != WeightFormat::None)) return false;
  if ((config.store == Store::Sloping) != task_.output.slopes) return false;
  if ((config.store == Store::Exponential) != task_.output.exponentiates) return false;
  // A tile reads only one of the joined weights.
  if (task_.joined_grain > 0) return config.joins() && task_.joined_grain % config.tile.n == 0;
  if (config.load == Load::Slabs && !task_.slabs) return false;
  // Whether it falls back depends on every row and column.
  if (config.math == Math::ScaledFp16 && task_.options.batch_invariant) return false;
  // It gives tensor cores the terms in an order of its own, so it is invariant only by itself.
  if (config.streams_halves() && task_.options.batch_invariant &&
      task_.options.kernel.value_or(ForcedKernel{}).config_index != config_index) {
    return false;
  }
  if (config.facts().precision == Precision::Fp8 && !suits_fp8(config, task_)) return false;
  // These two have no general store. A gating kernel loads both weights as one tile.
  const auto stores_fast = [&] {
    return store_path(task_, {.config_index = config_index}) != StorePath::General;
  };
  if (config.store == Store::Gating) return task_.gated && task_.up == task_.b && stores_fast();
  return !task_.gated && (!config.has_fitted_height() || (task_.a.k_major && stores_fast()));
}

Obstacle Eligibility::obstacle(const Config& config) const {
  const MathFacts math = config.facts();
  if (!math.dtypes.contains(task_.dtype)) return Obstacle::Dtype;
  if (math.precision != Precision::Ieee && math.precision != task_.options.precision)
    return Obstacle::Precision;
  return std::min(gpu_.code_capability == 0 ? Obstacle::NotBuilt : Obstacle::None,
                  rules_of(config.family).obstacle(config, task_, gpu_));
}

}  // namespace tcmm
