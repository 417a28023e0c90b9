#pragma once

#include "device/numeric.cuh"
#include "kernels/stream/params.h"

// The instruction does not care which rows and terms a lane holds, so long as both operands agree
// on the terms. So lane 4g + t takes rows 4g to 4g + 3 and terms 4t to 4t + 3 of each 32 by 16
// fragment. In either layout that is four lines of four adjacent halves.
namespace tcmm::stream {

constexpr int kHalfFragmentTerms = 16;

/// Reads `kWidth` halves, or gives zeros. A warp asks for only a part of a cache line, so L2 is
/// told to fetch it all.
template <int kWidth>
TCMM_DEVICE uint2 load_halves_if(bool wanted, const uint16_t* source) {
  uint2 words{};
#define TCMM_LOAD(what, ...)                                \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, " what "; }" \
               : __VA_ARGS__                                \
               : "r"(int{wanted}), "l"(source))
  if constexpr (kWidth == 4) {
    TCMM_LOAD("%2, 0; @p ld.global.L2::128B.v2.b32 {%0, %1}, [%3]", "+r"(words.x), "+r"(words.y));
  } else if constexpr (kWidth == 2) {
    TCMM_LOAD("%1, 0; @p ld.global.L2::128B.b32 %0, [%2]", "+r"(words.x));
  } else {
    TCMM_LOAD("%1, 0; @p ld.global.L2::128B.u16 %0, [%2]", "+r"(words.x));
  }
#undef TCMM_LOAD
  return words;
}

TCMM_DEVICE uint32_t low_halves(uint32_t a, uint32_t b) { return __byte_perm(a, b, 0x5410); }
TCMM_DEVICE uint32_t high_halves(uint32_t a, uint32_t b) { return __byte_perm(a, b, 0x7632); }

/// Four halves, with zeros from `length` on. Only single halves may have a `stride` other than 1.
template <int kWidth>
TCMM_DEVICE uint2 load_line(const uint16_t* source, int64_t stride, int length) {
  if constexpr (kWidth == 4) {
    return load_halves_if<4>(length > 0, source);
  } else if constexpr (kWidth == 2) {
    return {load_halves_if<2>(length > 0, source).x, load_halves_if<2>(length > 2, source + 2).x};
  } else {
    uint32_t halves[kQuad];
#pragma unroll
    for (int i = 0; i < kQuad; ++i, step_by(source, stride))
      halves[i] = load_halves_if<1>(i < length, source).x;
    return {low_halves(halves[0], halves[1]), low_halves(halves[2], halves[3])};
  }
}

/// A lane's share of `kDepth` fragments of one operand, which follow one another along K.
template <int kDepth>
class HalfFragments {
 public:
  TCMM_DEVICE HalfFragments(const Operand& operand, const BatchIndex& batch, int row, int k)
      : operand_(operand),
        source_(elements<uint16_t>(operand.matrix) + operand.matrix.offset(batch, row, k)),
        rows_(operand.rows - row) {}

  /// Loads zeros from `terms` on, and then moves on by `step` terms. `width` is 1, 2 or 4.
  TCMM_DEVICE void fetch(int width, int terms, int step) {
    if (width == 4) {
      fetch<4>(terms);
    } else if (width == 2) {
      fetch<2>(terms);
    } else {
      fetch<1>(terms);
    }
    step_by(source_, step * operand_.matrix.col_stride);
  }

  /// Makes each line a row. It waits for the loads, so it is apart from `fetch`.
  TCMM_DEVICE void make_k_major() {
    if (operand_.access.k_major) return;
#pragma unroll
    for (uint2(&lines)[kQuad] : lines_) {
      const uint2 a = lines[0], b = lines[1], c = lines[2], d = lines[3];
      lines[0] = {low_halves(a.x, b.x), low_halves(c.x, d.x)};
      lines[1] = {high_halves(a.x, b.x), high_halves(c.x, d.x)};
      lines[2] = {low_halves(a.y, b.y), low_halves(c.y, d.y)};
      lines[3] = {high_halves(a.y, b.y), high_halves(c.y, d.y)};
    }
  }

  TCMM_DEVICE uint2 row(int depth, int index) const { return lines_[depth][index]; }

 private:
  template <int kWidth>
  TCMM_DEVICE void fetch(int terms) {
    const Matrix& matrix = operand_.matrix;
    const bool k_major = operand_.access.k_major;
    const uint16_t* fragment = source_;
#pragma unroll
    for (int depth = 0; depth < kDepth; ++depth, terms -= kHalfFragmentTerms) {
      const int lines = k_major ? rows_ : terms;
      const int length = k_major ? terms : rows_;
      const uint16_t* line = fragment;
#pragma unroll
      for (int i = 0; i < kQuad; ++i, step_by(line, operand_.pitch())) {
        lines_[depth][i] = load_line<kWidth>(line, k_major ? matrix.col_stride : matrix.row_stride,
                                             i < lines ? length : 0);
      }
      step_by(fragment, kHalfFragmentTerms * matrix.col_stride);
    }
  }

  const Operand& operand_;
  const uint16_t* source_;
  int rows_;
  uint2 lines_[kDepth][kQuad];
};

}  // namespace tcmm::stream
