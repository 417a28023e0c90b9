#include "kernels/repack/repack.h"

#include "kernels/repack/cut.cuh"
#include "kernels/repack/gather.cuh"
#include "kernels/repack/judge.cuh"
#include "kernels/repack/realign.cuh"

namespace tcmm::repack {
namespace {

/// One or two copies of the same kind.
struct Copies {
  const Copy& first;
  const Copy* second;
  const Queue& queue;

  void run(void (*kernel)(Jobs), Job (*make_job)(const Copy&), Jobs jobs) const {
    jobs.jobs[0] = make_job(first);
    if (second != nullptr) jobs.jobs[1] = make_job(*second);
    tcmm::launch(kernel, {int64_t{jobs.jobs[0].blocks} + jobs.jobs[1].blocks, kThreads}, jobs,
                 queue);
  }

  template <class Use>
  void gather_as(bool backwards = false) const {
    run(gather<Use>, gather_job<typename Use::Element>, {.backwards = backwards});
  }

  /// Always cuts both operands. It clears the memory between their ranges, and with it the ranges
  /// of an operand that takes two passes.
  template <Math kMath>
  void cut_into_pieces() const {
    const auto end_of = [](const Copy& copy) {
      return copy.ranges + copy.batch.count() * copy.source.rows;
    };
    const bool first_is_quick = is_cut_in_one_pass(first);
    const bool second_is_quick = is_cut_in_one_pass(*second);
    auto* zeros = reinterpret_cast<uint4*>(first_is_quick ? end_of(first) : first.ranges);
    const int64_t chunks =
        reinterpret_cast<uint4*>(second_is_quick ? second->ranges : end_of(*second)) - zeros;
    const auto those = [&](bool quick) {
      if (first_is_quick == second_is_quick) return *this;
      return Copies{first_is_quick == quick ? first : *second, nullptr, queue};
    };
    if (first_is_quick || second_is_quick) {
      those(true).run(cut_rows<kMath>, cut_rows_job,
                      {.backwards = true, .zeros = zeros, .zero_chunks = chunks});
    } else {
      check_cuda(cudaMemsetAsync(zeros, 0, chunks * sizeof(uint4), queue.stream),
                 "clearing the rows' ranges");
    }
    if (first_is_quick && second_is_quick) return;
    those(false).template gather_as<FindLargest>();
    those(false).template gather_as<CutIntoPieces<kMath>>(true);
  }

  void launch() const {
    const int size = size_of(first.source.matrix.dtype);
    switch (first.kind) {
      case CopyKind::None:
      case CopyKind::Fp8: return;
      case CopyKind::Realign: return run(realign, realign_job, {.backwards = true});
      case CopyKind::Gather:
        if (size == 1) return gather_as<Keep<uint8_t>>();
        if (size == 2) return gather_as<Keep<uint16_t>>();
        if (size == 4) return gather_as<Keep<uint32_t>>();
        return size == 8 ? gather_as<Keep<uint64_t>>() : gather_as<Keep<uint4>>();
      case CopyKind::Limbs:
        if (size == 2) return gather_as<CutIntoLimbs<uint16_t>>();
        return size == 4 ? gather_as<CutIntoLimbs<uint32_t>>()
                         : gather_as<CutIntoLimbs<uint64_t>>();
      case CopyKind::Bf16Pieces: return cut_into_pieces<Math::Bf16x6>();
      case CopyKind::Fp16Pieces: return cut_into_pieces<Math::Fp16x3>();
      case CopyKind::ScaledFp16: return cut_into_pieces<Math::ScaledFp16>();
      case CopyKind::RealForm: return gather_as<ToRealForm>();
    }
  }
};

}  // namespace

void launch(const Copy& a, const Copy& b, const Queue& queue) {
  if (a.kind == b.kind) return Copies{a, &b, queue}.launch();
  Copies{a, nullptr, queue}.launch();
  Copies{b, nullptr, queue}.launch();
}

void judge_ranges(const Steps& steps, const Queue& queue) {
  tcmm::launch(judge, {1, kJudgeThreads}, Judgement{{steps.a_copy, steps.b_copy}, steps.verdict},
               queue);
}

void cut_again(const Steps& retry, const Queue& queue) {
  const Recut step{{gather_job<float>(retry.a_copy), gather_job<float>(retry.b_copy)},
                   retry.condition};
  tcmm::launch(recut, {int64_t{queue.gpu.sm_count} * kRecutBlocksPerSm, kThreads}, step, queue);
}

}  // namespace tcmm::repack
