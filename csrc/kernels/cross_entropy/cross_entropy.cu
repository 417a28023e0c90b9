#include "kernels/cross_entropy/cross_entropy.h"

#include <algorithm>

#include "core/error.h"
#include "kernels/cross_entropy/kernel.cuh"
#include "plan/schedule/occupancy.h"

namespace tcmm::cross_entropy {
namespace {

template <class Element>
void launch_as(const Rows& rows, const Queue& queue) {
  const int chunks = rows.classes / (kChunkBytes / sizeof(Element));
  const auto room_for_chunks = [&](int blocks_per_sm) {
    return (shared_budget(queue.gpu, blocks_per_sm) - kReductionBytes) / kChunkBytes;
  };
  // With two blocks on an SM, one can load while the other stores. The number of threads sets the
  // order of the sums, so it depends only on a row's length.
  const int most_threads = chunks <= room_for_chunks(2) ? kMostThreads / 2 : kMostThreads;
  const int threads =
      std::clamp(round_up(chunks / kLoadsInFlight, kWarpSize), kWarpSize, most_threads);
  const int stashed = rows.slopes.data == nullptr ? 0 : std::min(chunks, room_for_chunks(1));
  tcmm::launch(rows.softcap > 0 ? kernel<Element, true> : kernel<Element, false>,
               {rows.count, threads, kReductionBytes + stashed * kChunkBytes},
               Params{rows, stashed}, queue);
}

}  // namespace

void launch(const Rows& rows, const Queue& queue) {
  if (rows.count == 0) return;
  if (rows.dtype == Dtype::F16) return launch_as<__half>(rows, queue);
  if (rows.dtype == Dtype::BF16) return launch_as<__nv_bfloat16>(rows, queue);
  if (rows.dtype == Dtype::F32) return launch_as<float>(rows, queue);
  if (rows.dtype == Dtype::F64) return launch_as<double>(rows, queue);
  fail("the cross-entropy kernel does not take ", name_of(rows.dtype));
}

}  // namespace tcmm::cross_entropy
