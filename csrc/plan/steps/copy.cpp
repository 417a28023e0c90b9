#include "plan/steps/copy.h"

#include <algorithm>

#include "core/problem.h"

namespace tcmm {

bool needs_copy(const Config& config, Dtype dtype, const Access& access) {
  const MathFacts math = config.facts();
  if (math.always_cuts(dtype) || (config.reads_only_k_major() && !access.k_major)) return true;
  switch (config.load) {
    case Load::Tma:
    case Load::Packed:
    case Load::Aligned: return !access.aligned;
    case Load::Realigning: return !access.contiguous;
    case Load::Strided:
    case Load::Async:
    case Load::OneStaged:
    case Load::BothStaged:
    case Load::Fragments:
    case Load::Slabs: return false;
    // Some cuBLAS kernels compute the offset of a line in 32 bits.
    case Load::ByLibrary: return !access.contiguous || access.far_apart;
  }
  __builtin_unreachable();
}

// The copy kernels index 16-byte chunks with 31 bits. TMA has the same limit on the rows of all
// planes together.
bool can_copy(const Task& task, const Config& config, int64_t matrices, int64_t rows) {
  const double chunks =
      static_cast<double>(matrices) * static_cast<double>(rows * task.k) * size_of(task.dtype) / 16;
  const auto lines = static_cast<double>(matrices * std::max(rows, task.k));
  return !task.options.saves_memory && chunks + lines < kMaxExtent &&
         rows * config.facts().planes(task.dtype) < kMaxExtent;
}

CopyKind copy_kind(const Config& config, Dtype dtype, const Access& access) {
  const MathFacts math = config.facts();
  if (math.always_cuts(dtype)) return math.cut;
  const bool keeps_layout = access.k_major || !math.k_major_only;
  return access.contiguous && keeps_layout ? CopyKind::Realign : CopyKind::Gather;
}

bool arrives_k_major(const Config& config, const Access& access, bool copied) {
  return access.k_major || (copied && (!access.contiguous || config.facts().k_major_only));
}

Dtype copied_dtype(CopyKind kind, Dtype source) {
  switch (kind) {
    case CopyKind::Limbs: return Dtype::U8;
    case CopyKind::Fp8: return Dtype::Code8;
    case CopyKind::Bf16Pieces: return Dtype::BF16;
    case CopyKind::Fp16Pieces:
    case CopyKind::ScaledFp16: return Dtype::F16;
    case CopyKind::None:
    case CopyKind::RealForm:
    case CopyKind::Realign:
    case CopyKind::Gather: break;
  }
  return source;
}

// TMA reads lines twice as fast when they start on 128-byte cache lines, so long lines are padded
// to those. A copy may take 1.6 times the operand's bytes, and three pieces already take 1.5 times,
// so they can afford only 5% of padding.
int64_t padded_pitch(const Config& config, int64_t length, int element_bytes) {
  const int64_t roomy = round_up(length, std::max(128 / element_bytes, 8));
  const bool affordable =
      config.facts().pieces > 2 ? roomy * 20 <= length * 21 : length * element_bytes >= 512;
  return affordable ? roomy : round_up(length, std::max(kLineAlignment / element_bytes, 8));
}

}  // namespace tcmm
