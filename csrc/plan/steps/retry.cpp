#include "plan/steps/retry.h"

#include <algorithm>

#include "plan/cost/candidate.h"

namespace tcmm {
namespace {

constexpr int config_of(Math math) {
  return static_cast<int>(std::ranges::find(kConfigs, math, &Config::math) - kConfigs.begin());
}

constexpr int kFirst = config_of(Math::Fp16x3);
constexpr int kSecond = config_of(Math::Bf16x6);
static_assert(kConfigs[kFirst].tile.m == kConfigs[kSecond].tile.m &&
                  kConfigs[kFirst].tile.n == kConfigs[kSecond].tile.n &&
                  kConfigs[kFirst].tile.k == kConfigs[kSecond].tile.k,
              "the retry keeps the first attempt's schedule");

/// With fewer multiply-adds, two more launches would be a noticeable share of every call.
constexpr double kLeastWork = 0x1p30;

/// The further planes may take this much, or as much as the output.
constexpr double kAffordableBytes = 128 << 20;

/// The retry takes as long as repairing this share of the tiles.
constexpr double kShareOfTiles = 0.35;

}  // namespace

bool has_retry(const Pass& pass) {
  const Task& task = pass.task;
  // Whether the retry runs depends on every row and column, which batch invariance forbids.
  if (pass.choice.config_index != kFirst || task.options.batch_invariant) return false;
  const double plane_bytes = size_of(Dtype::BF16) * (product(task.a_matrices, task.m, task.k) +
                                                     product(task.b_matrices, task.n, task.k));
  const double output_bytes = product(task.matrices, task.m, task.n, size_of(Dtype::F32));
  // Three planes can afford less padding than two.
  const auto pitch = [&](int config) {
    return padded_pitch(kConfigs[config], task.k, size_of(Dtype::BF16));
  };
  return pitch(kFirst) == pitch(kSecond) &&
         product(task.matrices, task.m, task.n, task.k) >= kLeastWork &&
         plane_bytes <= std::max(kAffordableBytes, output_bytes) &&
         std::max(task.m, task.n) * kRetryPlanes < kMaxExtent;
}

Retry retry_of(const Pass& pass, const Steps& steps) {
  Retry retry{pass, steps};
  retry.pass.choice.config_index = kSecond;
  Steps& second = retry.steps;
  for (Copy* copy : {&second.a_copy, &second.b_copy}) {
    copy->kind = CopyKind::Bf16Pieces;
    copy->target.matrix.dtype = Dtype::BF16;
  }
  second.gemm.a = second.a_copy.target;
  second.gemm.b = second.b_copy.target;
  const double least = kShareOfTiles * Doubts::kFewInTile * steps.doubts.tiles;
  second.condition = {&steps.doubts.counters->effort, static_cast<uint32_t>(least)};
  return retry;
}

}  // namespace tcmm
