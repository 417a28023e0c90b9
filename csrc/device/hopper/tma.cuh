#pragma once

#include <cuda.h>

#include <cstdint>

#include "core/matrix.h"
#include "device/hopper/barrier.cuh"

// The tensor memory accelerator. Every map has five dimensions: inner, outer, and the batch's.
namespace tcmm::hopper {

struct Box {
  int inner;
  int outer;
  BatchIndex batch;
};

#define TCMM_BOX_OPERANDS(map, box)                                                          \
  "l"(&(map)), "r"((box).inner), "r"((box).outer), "r"((box).batch[0]), "r"((box).batch[1]), \
      "r"((box).batch[2])

TCMM_DEVICE void prefetch_map(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

/// `for_pair` writes to the same address, and signals the same barrier, in both blocks of the
/// cluster.
TCMM_DEVICE void load_box(const CUtensorMap& map, const Box& box, uint32_t target, Mbarrier full,
                          bool for_pair, uint64_t cache_policy) {
  asm volatile(
      "{ .reg .pred pair; setp.ne.b32 pair, %8, 0;\n"
      "@!pair cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".L2::cache_hint [%6], [%0, {%1, %2, %3, %4, %5}], [%7], %9;\n"
      "@pair cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster.L2::cache_hint [%6], [%0, {%1, %2, %3, %4, %5}], [%7], %10, %9; }" ::
          TCMM_BOX_OPERANDS(map, box),
      "r"(target), "r"(full.address), "r"(int{for_pair}), "l"(cache_policy), "h"(uint16_t{0b11})
      : "memory");
}

/// Each call is a group of its own for `wait_for_store_sources`.
TCMM_DEVICE void store_box(const CUtensorMap& map, const Box& box, uint32_t source) {
  asm volatile(
      "cp.async.bulk.tensor.5d.global.shared::cta.bulk_group [%0, {%1, %2, %3, %4, %5}], [%6];\n"
      "cp.async.bulk.commit_group;" ::TCMM_BOX_OPERANDS(map, box),
      "r"(source)
      : "memory");
}

#undef TCMM_BOX_OPERANDS

/// Waits until all but this thread's last `kPending` stores have read their shared memory.
template <int kPending>
TCMM_DEVICE void wait_for_store_sources() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(kPending) : "memory");
}

/// Makes this thread's writes to shared memory visible to TMA.
TCMM_DEVICE void fence_for_tma() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

/// Stores four 8x8 matrices of 16-bit values; lane i gives the address of row i % 8 of matrix i
/// / 8.
TCMM_DEVICE void store_matrices(uint32_t row_address, const uint32_t* pairs) {
  asm volatile(
      "stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row_address),
      "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])
      : "memory");
}

}  // namespace tcmm::hopper
