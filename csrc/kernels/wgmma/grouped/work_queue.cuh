#pragma once

#include "device/dependent_launch.cuh"
#include "kernels/wgmma/barriers.cuh"

// Tiles of a grouped product take unequal times. With a fixed share each, blocks would drift apart
// and stop finding one another's operands in L2. So one warp of each cluster takes items from a
// counter, and hands them to all the others through a queue in shared memory.
namespace tcmm::wgmma {

class WorkQueue {
 public:
  TCMM_DEVICE WorkQueue(const Params& params, uint32_t shared)
      : params_(params), barriers_{shared} {}

  /// Called by one thread of each consumer warp, before `Barriers::init` publishes them.
  template <class C>
  static TCMM_DEVICE void init_barriers(const Params& params, const Barriers& barriers, int warp) {
    if (warp >= kDepth) return;
    barriers.of_queue(2 * warp).init(1);
    barriers.of_queue(2 * warp + 1)
        .init((C::kConsumerWarps + kGroupedLoaderWarps) * kWarpSize * params.multicast_blocks);
  }

  /// Every warp but the scheduler's calls this for every item, up to the first that is absent.
  TCMM_DEVICE GroupedWork pop() {
    full().wait(parity());
    const int word = load_shared_word(address() + lane_index_here() % kWords * 4);
    // Shuffles tell the compiler that the values are the same across the warp.
    int words[kWords];
#pragma unroll
    for (int i = 0; i < kWords; ++i) words[i] = __shfl_sync(kAllLanes, word, i);
    const uint32_t own = empty().address;
    Mbarrier{params_.multicast_blocks > 1 ? in_block(own, 0) : own}.arrive_in_cluster_if(true);
    advance();
    return {words[0], words[1], words[2], words[3], words[4], words[5], words[6], words[7]};
  }

  /// The scheduler's warp runs this. In the cluster's first block, lane r serves rank r.
  TCMM_DEVICE void fill() {
    const int blocks = params_.multicast_blocks;
    Barriers::wait_until_ready(blocks);
    const int rank = lane_index();
    if ((blockIdx.x & (blocks - 1)) != 0) return;
    wait_for_previous_kernel();
    // The shifts divide, since a grouped product's cluster has at most two blocks.
    const uint32_t clusters = gridDim.x >> (blocks - 1);
    for (uint32_t item = blockIdx.x >> (blocks - 1);;) {
      const GroupedWork work = params_.groups.at(item, rank & (blocks - 1));
      if (rank < blocks) send(work, rank);
      __syncwarp();
      advance();
      if (!work.present()) break;
      // An item is taken only once there is room for it, so that it starts soon.
      wait_until_empty();
      if (rank == 0) item = clusters + atomicAdd(params_.groups.items_taken, 1);
      item = __shfl_sync(kAllLanes, item, 0);
    }
    // The other block arrives on this block's barriers, so this one must not exit until it has.
    for (int i = 0; i < kDepth; ++i, advance()) wait_until_empty();
  }

 private:
  static constexpr int kDepth = 2;
  static constexpr int kWords = sizeof(GroupedWork) / 4;

  TCMM_DEVICE int slot() const { return position_ / 2; }
  TCMM_DEVICE Mbarrier full() const { return barriers_.of_queue(2 * slot()); }
  TCMM_DEVICE Mbarrier empty() const { return barriers_.of_queue(2 * slot() + 1); }

  /// The slots lie at the end of the barriers' space.
  TCMM_DEVICE uint32_t address() const {
    return barriers_.shared + kBarrierBytes - (slot() + 1) * sizeof(GroupedWork);
  }

  TCMM_DEVICE uint32_t parity() const { return position_ % 2; }
  TCMM_DEVICE void advance() {
    position_ += 2;
    if (slot() == kDepth) position_ = parity() ^ 1;
  }

  TCMM_DEVICE void wait_until_empty() const { empty().wait(parity() ^ 1); }

  TCMM_DEVICE void send(const GroupedWork& work, int rank) const {
    const auto words = cuda::std::bit_cast<Run<uint32_t, kWords>>(work);
    const uint32_t target = address();
    if (rank == 0) {
      store_shared_chunk(target, words.values);
      store_shared_chunk(target + kChunkBytes, words.values + 4);
      return full().arrive();
    }
    const Mbarrier remote{in_block(full().address, rank)};
    remote.arrive_in_cluster_expecting(sizeof(GroupedWork));
    send_quad(in_block(target, rank), words.values, remote);
    send_quad(in_block(target + kChunkBytes, rank), words.values + 4, remote);
  }

  const Params& params_;
  const Barriers barriers_;
  uint32_t position_ = 0;  ///< Twice the slot, plus the parity of the lap
};

}  // namespace tcmm::wgmma
