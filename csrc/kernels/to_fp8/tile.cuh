#pragma once

#include <cuda/std/bit>

#include "device/chunk.cuh"
#include "device/dependent_launch.cuh"
#include "kernels/to_fp8/e4m3.cuh"
#include "plan/steps/casts.h"

// A block holds one span of several rows in its registers, so it reads them only once, and writes
// them K-major with no trip through shared memory.
namespace tcmm::to_fp8 {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kWarpSize;
constexpr int kChunk = kChunkBytes / 2;  ///< In elements
constexpr int kRowsPerThread = kChunk;
constexpr int kTermsPerThread = 2 * kChunk;
constexpr int kChunksPerThread = kRowsPerThread * kTermsPerThread / kChunk;
constexpr int kRows = kThreads * kChunksPerThread * kChunk / kCastSpan;  ///< Of a block

struct Chunk {
  uint32_t pairs[kChunk / 2];
};

TCMM_DEVICE Chunk load_chunk(const void* source, uint64_t cache_policy) {
  Chunk chunk;
  auto& [first, second, third, fourth] = chunk.pairs;
  asm volatile("ld.global.L1::no_allocate.L2::cache_hint.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
               : "=r"(first), "=r"(second), "=r"(third), "=r"(fourth)
               : "l"(source), "l"(cache_policy));
  return chunk;
}

/// Where a thread's rows go. It writes them one after another.
class RowWriter {
 public:
  TCMM_DEVICE RowWriter(const Cast& cast, const BatchIndex& batch, int row, int row_step, int k,
                        int span)
      : codes_(elements<uint8_t>(cast.codes) + cast.codes.offset(batch) +
               row * cast.codes.row_stride + k),
        scale_(elements<float>(cast.scales) + cast.scales.offset(batch, 0, span) + row),
        code_step_(row_step * cast.codes.row_stride),
        row_step_(row_step),
        rows_left_(cast.source.rows - row) {}

  TCMM_DEVICE void write_scale(bool wanted, float scale) const {
    if (wanted && rows_left_ > 0) *scale_ = scale;
  }

  template <class Codes>
  TCMM_DEVICE void write_codes(bool wanted, int k, Codes codes) const {
    if (wanted && rows_left_ > 0) *reinterpret_cast<Codes*>(codes_ + k) = codes;
  }

  TCMM_DEVICE void advance() {
    step_by(codes_, code_step_);
    scale_ += row_step_;
    rows_left_ -= row_step_;
  }

 private:
  uint8_t* codes_;
  float* scale_;
  int64_t code_step_;
  int row_step_;
  int rows_left_;
};

template <bool kBfloat>
class Tile {
 public:
  TCMM_DEVICE Tile(const Cast& cast, uint64_t cache_policy, const BatchIndex& batch, int first_row,
                   int span)
      : cast_(cast),
        cache_policy_(cache_policy),
        k_(cast.k),
        span_(span),
        first_row_(first_row),
        batch_(batch) {}

  /// Neighbouring lanes share a row, so shuffles find its largest magnitude.
  TCMM_DEVICE void cast_k_major() {
    constexpr int kRowStep = kThreads / kThreadsPerRow;
    const int row = first_row_ + threadIdx.x / kThreadsPerRow;
    const int k = span_ * kCastSpan + threadIdx.x % kThreadsPerRow * kChunk;
    load([&](int i) { return Place{row + i / 2 * kRowStep, k + i % 2 * kCastSpan / 2}; }, true);
    RowWriter writer(cast_, batch_, row, kRowStep, k, span_);
#pragma unroll
    for (int line = 0; line < kRowsPerThread; ++line, writer.advance()) {
      uint32_t magnitudes = 0;
#pragma unroll
      for (int i = 0; i < kChunk; ++i)
        magnitudes = larger<kBfloat>(magnitudes, chunks_[2 * line + i / 4].pairs[i % 4]);
      magnitudes = larger_over_lanes<1, kThreadsPerRow>(magnitudes);
      const SpanScale scale(widen(larger<kBfloat>(magnitudes, magnitudes >> 16)).x);
      writer.write_scale(threadIdx.x % kThreadsPerRow == 0, scale.inverse);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const auto four = [&](int i) {
          const float2 first = widen(chunks_[2 * line + half].pairs[i]);
          const float2 second = widen(chunks_[2 * line + half].pairs[i + 1]);
          return to_e4m3(scale.factor, first.x, first.y, second.x, second.y);
        };
        writer.write_codes(k + half * kCastSpan / 2 < k_, half * kCastSpan / 2,
                           uint2{four(0), four(2)});
      }
    }
  }

  /// Each chunk holds one k of the thread's rows, and the warps share each row.
  TCMM_DEVICE void cast_mn_major(uint4* shared) {
    constexpr int kAcross = kRows / kRowsPerThread;
    const int place = threadIdx.x % kAcross;
    const int row = first_row_ + place * kRowsPerThread;
    const int k = span_ * kCastSpan + threadIdx.x / kAcross * kTermsPerThread;
    load([&](int i) { return Place{row, k + i}; }, false);
    Chunk largest{};
#pragma unroll
    for (int pair = 0; pair < kChunk / 2; ++pair) {
#pragma unroll
      for (const Chunk& chunk : chunks_)
        largest.pairs[pair] = larger<kBfloat>(largest.pairs[pair], chunk.pairs[pair]);
      largest.pairs[pair] = larger_over_lanes<kAcross, kWarpSize>(largest.pairs[pair]);
    }
    if (lane_index() < kAcross)
      shared[threadIdx.x / kWarpSize * kAcross + place] = cuda::std::bit_cast<uint4>(largest);
    __syncthreads();
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) {
      const auto theirs = cuda::std::bit_cast<Chunk>(shared[warp * kAcross + place]);
#pragma unroll
      for (int pair = 0; pair < kChunk / 2; ++pair)
        largest.pairs[pair] = larger<kBfloat>(largest.pairs[pair], theirs.pairs[pair]);
    }
    RowWriter writer(cast_, batch_, row, 1, k, span_);
#pragma unroll
    for (int line = 0; line < kRowsPerThread; ++line, writer.advance()) {
      const auto value = [&](const Chunk& chunk) {
        const float2 both = widen(chunk.pairs[line / 2]);
        return line % 2 == 0 ? both.x : both.y;
      };
      const SpanScale scale(value(largest));
      const auto four = [&](int i) {
        return to_e4m3(scale.factor, value(chunks_[i]), value(chunks_[i + 1]),
                       value(chunks_[i + 2]), value(chunks_[i + 3]));
      };
      writer.write_scale(threadIdx.x < kAcross, scale.inverse);
      writer.write_codes(k < k_, 0, uint4{four(0), four(4), four(8), four(12)});
    }
  }

 private:
  static constexpr int kThreadsPerRow = kCastSpan / kTermsPerThread;

  struct Place {
    int row;
    int k;
  };

  static TCMM_DEVICE float2 widen(uint32_t pair) {
    if constexpr (kBfloat) return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000)};
    return __half22float2(reinterpret_cast<const __half2&>(pair));
  }

  /// Over the lanes whose indices differ only in the bits from `kFrom` up to `kTo`.
  template <int kFrom, int kTo>
  static TCMM_DEVICE uint32_t larger_over_lanes(uint32_t magnitudes) {
#pragma unroll
    for (int distance = kFrom; distance < kTo; distance *= 2)
      magnitudes = larger<kBfloat>(magnitudes, __shfl_xor_sync(kAllLanes, magnitudes, distance));
    return magnitudes;
  }

  /// Chunk i starts at `place_of(i)`. What lies outside the operand is 0.
  template <class PlaceOf>
  TCMM_DEVICE void load(PlaceOf place_of, bool k_major) {
    const Operand& source = cast_.source;
    const auto* data = elements<uint16_t>(source.matrix) + source.matrix.offset(batch_);
    wait_for_previous_kernel();
    if (source.access.aligned && (k_major ? k_ : source.rows) % kChunk == 0) {
      const int64_t pitch = source.pitch();
      Place last{0, 0};
#pragma unroll
      for (int i = 0; i < kChunksPerThread; ++i) {
        const Place at = place_of(i);
        const Place step{at.row - last.row, at.k - last.k};
        step_by(data, k_major ? step.row * pitch + step.k : step.k * pitch + step.row);
        const bool inside = at.row < source.rows && at.k < k_;
        chunks_[i] = inside ? load_chunk(data, cache_policy_) : Chunk{};
        last = at;
      }
      return;
    }
    const int64_t step = k_major ? source.matrix.col_stride : source.matrix.row_stride;
#pragma unroll 1
    for (int i = 0; i < kChunksPerThread; ++i) {
      const Place at = place_of(i);
      const uint16_t* first = data + source.matrix.offset({}, at.row, at.k);
      const int count = at.row >= source.rows || at.k >= k_ ? 0
                        : k_major                           ? k_ - at.k
                                                            : source.rows - at.row;
      Run<uint16_t, kChunk> run;
#pragma unroll
      for (int j = 0; j < kChunk; ++j, step_by(first, step)) run.values[j] = j < count ? *first : 0;
      // A rolled loop cannot index registers, so the chunks move down.
#pragma unroll
      for (int j = 1; j < kChunksPerThread; ++j) chunks_[j - 1] = chunks_[j];
      chunks_[kChunksPerThread - 1] = cuda::std::bit_cast<Chunk>(run);
    }
  }

  const Cast& cast_;
  uint64_t cache_policy_;
  int k_;
  int span_;
  int first_row_;
  BatchIndex batch_;
  Chunk chunks_[kChunksPerThread] = {};
};

}  // namespace tcmm::to_fp8
