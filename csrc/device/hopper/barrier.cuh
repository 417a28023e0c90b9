#pragma once

#include <cstdint>
#include <cuda/std/bit>

#include "device/chunk.cuh"

// Barriers and clusters. These wrappers take 32-bit shared addresses, and arrive on a peer's
// barrier without the cluster-wide fence that `cuda::ptx` adds, which stalls the mainloop.
namespace tcmm::hopper {

/// The rank of the first of the `blocks` that this block shares loads with by multicast. A cluster
/// that also splits K holds one such set for each split.
TCMM_DEVICE int first_multicast_rank(int blocks) {
  int rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank & -blocks;
}

/// The address, in the cluster's shared window, of `address` in the block of rank `rank`.
TCMM_DEVICE uint32_t in_block(uint32_t address, uint32_t rank) {
  uint32_t mapped;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(mapped) : "r"(address), "r"(rank));
  return mapped;
}

struct Mbarrier {
  static constexpr int kBytes = 8;

  uint32_t address;

  TCMM_DEVICE void init(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals)
                 : "memory");
  }

  TCMM_DEVICE void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }

  /// The barrier may be another block's.
  TCMM_DEVICE void arrive_in_cluster_if(bool wanted) const {
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %1, 0; @p mbarrier.arrive.shared::cluster.b64 _, [%0]; }" ::
            "r"(address),
        "r"(int{wanted})
        : "memory");
  }

  TCMM_DEVICE void arrive_expecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }

  /// The barrier is another block's.
  TCMM_DEVICE void arrive_in_cluster_expecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cluster.b64 _, [%0], %1;" ::"r"(address),
                 "r"(bytes)
                 : "memory");
  }

  /// Arrives once this thread's earlier `copy_chunk_async`s have landed.
  TCMM_DEVICE void arrive_after_copies() const {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(address) : "memory");
  }

  /// Whether `wait` would return at once. If so, it has the same effect.
  TCMM_DEVICE bool has_passed(uint32_t parity) const {
    uint32_t passed;
    asm volatile(
        "{ .reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, "
        "p; }"
        : "=r"(passed)
        : "r"(address), "r"(parity)
        : "memory");
    return passed != 0;
  }

  /// Returns once the phase with this parity has completed. On a new barrier, a wait for parity 1
  /// returns at once.
  TCMM_DEVICE void wait(uint32_t parity) const {
    asm volatile(
        "{ .reg .pred done;\n"
        "retry: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra retry; }" ::"r"(address),
        "r"(parity)
        : "memory");
  }
};

/// Makes initialised barriers visible to TMA and, after a cluster barrier, to other blocks.
TCMM_DEVICE void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

/// Unlike __syncthreads, warps may reach this from different places.
TCMM_DEVICE void sync_block() { asm volatile("barrier.sync 0;" ::: "memory"); }

/// A barrier for the block's first `kThreads` threads.
template <int kThreads>
TCMM_DEVICE void sync_first_threads() {
  asm volatile("bar.sync 1, %0;" ::"n"(kThreads) : "memory");
}

TCMM_DEVICE void sync_warpgroup(int warpgroup) {
  asm volatile("bar.sync %0, 128;" ::"r"(2 + warpgroup) : "memory");
}

/// A barrier for all threads of the cluster. It does not order their accesses to memory.
TCMM_DEVICE void sync_cluster() {
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

/// Writes four 32-bit values to the shared memory of a block in the cluster. Their bytes count
/// towards those that its barrier `arrived` expects.
template <class T>
TCMM_DEVICE void send_quad(uint32_t target, const T* values, Mbarrier arrived) {
  const auto bits = [&](int i) { return cuda::std::bit_cast<uint32_t>(values[i]); };
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, "
      "[%5];" ::"r"(target),
      "r"(bits(0)), "r"(bits(1)), "r"(bits(2)), "r"(bits(3)), "r"(arrived.address)
      : "memory");
}

/// True in one lane of a converged warp.
TCMM_DEVICE bool elect_one() {
  uint32_t elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected != 0;
}

template <int kRegisters>
TCMM_DEVICE void lower_register_limit() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
TCMM_DEVICE void raise_register_limit() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

}  // namespace tcmm::hopper
