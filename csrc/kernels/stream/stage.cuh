#pragma once

#include "device/chunk.cuh"
#include "plan/families/stream/geometry.h"

// Copies a thin tile of an operand with any strides to shared memory, in the accumulator's type.
namespace tcmm::stream {

template <class T>
struct alignas(std::min<int>(kQuad * sizeof(T), kChunkBytes)) Quad {
  T value[kQuad];
};

/// One side of a staged tile.
struct Side {
  int size;
  int inside;  ///< Elements from here on are staged as zeros
  int64_t stride;
  int shared_stride;
};

/// Whether elements can go to shared memory without passing through registers.
template <class T, class Accum>
constexpr bool kCopiesAsync =
#if __CUDA_ARCH__ >= 800
    std::is_same_v<T, Accum>;
#else
    false;
#endif

template <class T>
TCMM_DEVICE void copy_element_async(T* target, const T* source, bool inside) {
  asm volatile(
      "cp.async.ca.shared.global.L2::128B [%0], [%1], %2, %3;" ::"r"(shared_address(target)),
      "l"(source), "n"(sizeof(T)), "r"(inside ? int{sizeof(T)} : 0)
      : "memory");
}

/// Starts the copy, which `finish_staging` completes. Each thread keeps one place on the `thin`
/// side, whose size is a power of two, and walks along the other.
template <class T, class Accum>
TCMM_DEVICE void stage(const T* source, const Side& thin, const Side& along, Accum* target) {
  constexpr int kAtOnce = 8;
  const int thread = static_cast<int>(threadIdx.x);
  const int thin_bits = __ffs(thin.size) - 1;
  const int step = kThreads >> thin_bits;
  const bool thin_fastest = thin.stride < along.stride;
  const int place = thin_fastest ? thread & (thin.size - 1) : (thread << thin_bits) / kThreads;
  const int first = thin_fastest ? thread >> thin_bits : thread & (step - 1);
  const int inside = place < thin.inside ? min(along.inside, along.size) : 0;
  source += place * thin.stride + first * along.stride;
  target += place * thin.shared_stride + first * along.shared_stride;
  if constexpr (kCopiesAsync<T, Accum>) {
#pragma unroll 2
    for (int at = first; at < along.size; at += step) {
      copy_element_async(target, source, at < inside);
      step_by(source, step * along.stride);
      target += step * along.shared_stride;
    }
  } else {
#pragma unroll 1
    for (int at = first; at < along.size; at += kAtOnce * step) {
      T loaded[kAtOnce] = {};
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i, step_by(source, step * along.stride)) {
        if (at + i * step < inside) loaded[i] = *source;
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i, target += step * along.shared_stride) {
        if (at + i * step < along.size) *target = static_cast<Accum>(loaded[i]);
      }
    }
  }
}

TCMM_DEVICE void finish_staging() {
  commit_async_copies();
  wait_for_async_copies<0>();
  __syncthreads();
}

}  // namespace tcmm::stream
