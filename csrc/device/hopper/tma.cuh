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

/// A map has extent 1 along a broadcast dimension, where `mask` is 0. Elsewhere it is 1.
TCMM_DEVICE BatchIndex masked(const BatchIndex& batch, const PerBatchDim<uint8_t>& mask) {
  return {{batch[0] * mask[0], batch[1] * mask[1], batch[2] * mask[2]}};
}

#define TCMM_BOX_OPERANDS(map, box)                                                          \
  "l"(&(map)), "r"((box).inner), "r"((box).outer), "r"((box).batch[0]), "r"((box).batch[1]), \
      "r"((box).batch[2])

TCMM_DEVICE void prefetch_map(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

TCMM_DEVICE void load_box(const CUtensorMap& map, const Box& box, uint32_t target, Mbarrier full,
                          uint64_t cache_policy) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".L2::cache_hint [%6], [%0, {%1, %2, %3, %4, %5}], [%7], %8;" ::TCMM_BOX_OPERANDS(map, box),
      "r"(target), "r"(full.address), "l"(cache_policy)
      : "memory");
}

/// Brings a box into L2.
TCMM_DEVICE void prefetch_box(const CUtensorMap& map, const Box& box) {
  asm volatile(
      "cp.async.bulk.prefetch.tensor.5d.L2.global [%0, {%1, %2, %3, %4, %5}];" ::TCMM_BOX_OPERANDS(
          map, box)
      : "memory");
}

/// Writes to the same address, and signals the same barrier, in each block of the cluster that has
/// its bit in `receivers`.
TCMM_DEVICE void multicast_box(const CUtensorMap& map, const Box& box, uint32_t target,
                               Mbarrier full, uint64_t cache_policy, uint16_t receivers) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster.L2::cache_hint [%6], [%0, {%1, %2, %3, %4, %5}], [%7], %9, %8;" ::
          TCMM_BOX_OPERANDS(map, box),
      "r"(target), "r"(full.address), "l"(cache_policy), "h"(receivers)
      : "memory");
}

/// Each call commits its own bulk group, so `wait_for_store_sources` counts single stores.
TCMM_DEVICE void store_box(const CUtensorMap& map, const Box& box, uint32_t source,
                           uint64_t cache_policy) {
  asm volatile(
      "cp.async.bulk.tensor.5d.global.shared::cta.bulk_group.L2::cache_hint"
      " [%0, {%1, %2, %3, %4, %5}], [%6], %7;\n"
      "cp.async.bulk.commit_group;" ::TCMM_BOX_OPERANDS(map, box),
      "r"(source), "l"(cache_policy)
      : "memory");
}

#undef TCMM_BOX_OPERANDS

/// A run of bytes needs no map. Its addresses and its size are multiples of 16.
TCMM_DEVICE void load_bytes(const void* source, int bytes, uint32_t target, Mbarrier full,
                            uint64_t cache_policy) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1], %2, [%3], %4;" ::"r"(target),
      "l"(source), "r"(bytes), "r"(full.address), "l"(cache_policy)
      : "memory");
}

/// Brings such a run into L2.
TCMM_DEVICE void prefetch_bytes(const void* source, int bytes, uint64_t cache_policy) {
  asm volatile("cp.async.bulk.prefetch.L2.global.L2::cache_hint [%0], %1, %2;" ::"l"(source),
               "r"(bytes), "l"(cache_policy)
               : "memory");
}

/// Counts as a store for `wait_for_store_sources`.
TCMM_DEVICE void commit_no_store() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

/// Waits until all but this thread's last `kPending` stores have read their shared memory.
template <int kPending>
TCMM_DEVICE void wait_for_store_sources() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(kPending) : "memory");
}

/// Makes this thread's writes to shared memory visible to TMA and wgmma.
TCMM_DEVICE void fence_for_async_reads() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// Stores four 8x8 matrices of 16-bit values. Lanes 8 j to 8 j + 7 give the rows of matrix j.
TCMM_DEVICE void store_matrices(uint32_t row_address, const uint32_t* pairs) {
  asm volatile(
      "stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row_address),
      "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])
      : "memory");
}

TCMM_DEVICE void store_transposed_matrices(uint32_t row_address, const uint32_t* pairs) {
  asm volatile(
      "stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row_address),
      "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])
      : "memory");
}

TCMM_DEVICE void store_shared(uint32_t address, float value) {
  asm volatile("st.shared.f32 [%0], %1;" ::"r"(address), "f"(value) : "memory");
}

TCMM_DEVICE int load_shared_word(uint32_t address) {
  int word;
  asm volatile("ld.shared.b32 %0, [%1];" : "=r"(word) : "r"(address) : "memory");
  return word;
}

TCMM_DEVICE float load_shared_float(uint32_t address) {
  return __int_as_float(load_shared_word(address));
}

TCMM_DEVICE void copy_word_async_if(bool wanted, uint32_t target, const float* source) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %2, 0; @p cp.async.ca.shared.global [%0], [%1], 4; }" ::"r"(
          target),
      "l"(source), "r"(int{wanted})
      : "memory");
}

TCMM_DEVICE void wait_for_all_async_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

TCMM_DEVICE float2 load_shared_pair(uint32_t address) {
  float2 pair;
  asm volatile("ld.shared.v2.f32 {%0, %1}, [%2];"
               : "=f"(pair.x), "=f"(pair.y)
               : "r"(address)
               : "memory");
  return pair;
}

TCMM_DEVICE void store_shared_pair(uint32_t address, float first, float second) {
  asm volatile("st.shared.v2.f32 [%0], {%1, %2};" ::"r"(address), "f"(first), "f"(second)
               : "memory");
}

}  // namespace tcmm::hopper
