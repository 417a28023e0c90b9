#pragma once

#include <cstdint>

#include "device/numeric.cuh"

// Loads and stores of chunks. A chunk is 16 bytes, the widest access that a thread can make.
namespace tcmm {

constexpr int kChunkBytes = 16;

/// Adjacent elements that move in one access.
template <class Element, int kCount>
struct alignas(kCount * sizeof(Element)) Run {
  Element values[kCount];
};

TCMM_DEVICE uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

TCMM_DEVICE int misalignment(const char* source) {
  return static_cast<int>(reinterpret_cast<uintptr_t>(source) % kChunkBytes);
}

/// Shifts the array towards its start by `bytes`, which is less than 16. The last four words only
/// supply the bytes that are shifted in.
template <int kWords>
TCMM_DEVICE void drop_bytes(uint32_t (&words)[kWords], int bytes) {
#pragma unroll
  for (int i = 0; i < kWords - 2; ++i) words[i] = bytes & 8 ? words[i + 2] : words[i];
#pragma unroll
  for (int i = 0; i < kWords - 3; ++i) words[i] = bytes & 4 ? words[i + 1] : words[i];
#pragma unroll
  for (int i = 0; i < kWords - 4; ++i)
    words[i] = __funnelshift_r(words[i], words[i + 1], 8 * bytes);
}

TCMM_DEVICE void load_shared_chunk(uint32_t address, uint32_t* words) {
  asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(address)
               : "memory");
}

TCMM_DEVICE void store_shared_chunk(uint32_t address, const uint32_t* words) {
  asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(address), "r"(words[0]),
               "r"(words[1]), "r"(words[2]), "r"(words[3])
               : "memory");
}

/// Up to 16 bytes from any address, fetched as the two aligned chunks that hold them. Fetching
/// and using are separate steps so that many loads can be in flight.
class UnalignedChunk {
 public:
  /// Reads nothing at or past `end`, and nothing at all when `bytes` is 0.
  TCMM_DEVICE void fetch(const char* source, int bytes, const char* end) {
    const uint4* aligned = reinterpret_cast<const uint4*>(source - misalignment(source));
    const int chunks = overruns(source, bytes, end) ? 0 : chunks_spanned(source, bytes);
    low_ = chunks > 0 ? aligned[0] : uint4{};
    high_ = chunks > 1 ? aligned[1] : uint4{};
  }

  /// The fetched bytes, followed by zeros. Takes the same arguments as `fetch`.
  TCMM_DEVICE uint4 value(const char* source, int bytes, const char* end) const {
    if (overruns(source, bytes, end)) [[unlikely]]
      return bytewise(source, bytes);
    uint32_t words[] = {low_.x, low_.y, low_.z, low_.w, high_.x, high_.y, high_.z, high_.w};
    drop_bytes(words, misalignment(source));
    if (bytes < kChunkBytes) {
#pragma unroll
      for (int i = 0; i < 4; ++i) words[i] &= __funnelshift_lc(~0u, 0, max(8 * bytes - 32 * i, 0));
    }
    return {words[0], words[1], words[2], words[3]};
  }

 private:
  static TCMM_DEVICE int chunks_spanned(const char* source, int bytes) {
    return bytes == 0 ? 0 : (misalignment(source) + bytes + kChunkBytes - 1) / kChunkBytes;
  }

  /// Whether loading the aligned chunk that holds the last byte would read past `end`.
  static TCMM_DEVICE bool overruns(const char* source, int bytes, const char* end) {
    return bytes > 0 && source + bytes > end - misalignment(end);
  }

  static TCMM_DEVICE uint4 bytewise(const char* source, int bytes) {
    uint4 chunk{};
#pragma unroll 1
    for (int first = (bytes - 1) / 4 * 4; first >= 0; first -= 4) {
      uint32_t word = 0;
#pragma unroll
      for (int i = 0; i < 4; ++i)
        word |= (first + i < bytes ? static_cast<uint8_t>(source[first + i]) : 0u) << (8 * i);
      chunk = {word, chunk.x, chunk.y, chunk.z};
    }
    return chunk;
  }

  uint4 low_;
  uint4 high_;
};

/// Predicated stores to global memory. With an `if`, the compiler would move the loads that feed
/// a store behind its branch, and the loads of an unrolled loop would no longer overlap.
TCMM_DEVICE void store_if(bool wanted, void* target, const uint4& value) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.v4.b32 [%1], {%2, %3, %4, %5}; }" ::"r"(
          int{wanted}),
      "l"(target), "r"(value.x), "r"(value.y), "r"(value.z), "r"(value.w));
}

TCMM_DEVICE void store_if(bool wanted, void* target, uint32_t value) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.b32 [%1], %2; }" ::"r"(int{wanted}),
      "l"(target), "r"(value));
}

TCMM_DEVICE void store_if(bool wanted, void* target, uint16_t value) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.b16 [%1], %2; }" ::"r"(int{wanted}),
      "l"(target), "h"(value));
}

/// Copies `bytes` (0 to 16) from aligned global memory to shared memory and zeroes the rest of
/// the chunk.
TCMM_DEVICE void copy_chunk_async_if(bool wanted, uint32_t target, const char* source, int bytes) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %3, 0; @p cp.async.cg.shared.global.L2::256B [%0], [%1], 16, "
      "%2; }" ::"r"(target),
      "l"(source), "r"(bytes), "r"(int{wanted})
      : "memory");
}

/// Before compute capability 8.0 the copy is synchronous.
TCMM_DEVICE void copy_chunk_async(void* target, const char* source, int bytes) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(target)),
               "l"(source), "r"(bytes)
               : "memory");
#else
  if (bytes == kChunkBytes) {
    *static_cast<uint4*>(target) = *reinterpret_cast<const uint4*>(source);
  } else {
    UnalignedChunk chunk;
    chunk.fetch(source, bytes, source + bytes);
    *static_cast<uint4*>(target) = chunk.value(source, bytes, source + bytes);
  }
#endif
}

/// The same from an address that is a multiple of 4, for 16-bit elements.
TCMM_DEVICE void copy_words_async(void* target, const char* source, int bytes) {
#pragma unroll
  for (int offset = 0; offset < kChunkBytes; offset += 4) {
    const int count = min(max(bytes - offset, 0), 4);
#if __CUDA_ARCH__ >= 800
    asm volatile(
        "cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(shared_address(target) + offset),
        "l"(source + offset), "r"(count)
        : "memory");
#else
    const auto* halves = reinterpret_cast<const uint16_t*>(source + offset);
    static_cast<uint32_t*>(target)[offset / 4] =
        (count > 0 ? halves[0] : 0u) | (count > 2 ? halves[1] : 0u) << 16;
#endif
  }
}

TCMM_DEVICE void commit_async_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

template <int kPendingGroups>
TCMM_DEVICE void wait_for_async_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPendingGroups) : "memory");
#endif
}

}  // namespace tcmm
