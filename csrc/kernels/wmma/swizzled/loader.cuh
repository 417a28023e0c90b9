#pragma once

#include "kernels/wmma/swizzled/operand_tile.cuh"
#include "plan/layout.h"

namespace tcmm::wmma::swizzled {

/// Copies an aligned operand's tiles to shared memory, as `T`, an `OperandTile`, lays them out.
/// Rows past the operand's edge may hold anything, since they feed only sums that are never stored.
/// Every instruction in the main loop delays the tensor cores, so a copy takes at most two.
template <class T, int kThreads>
class Loader {
  static constexpr int kLineStep = kThreads / T::kPanelChunks;
  static constexpr int kPasses = T::kLines / kLineStep;
  static constexpr int kPanelElements = T::kPanelChunks * T::kChunk;
  static_assert(kLineStep % 8 == 0 && T::kLines % kLineStep == 0);

 public:
  /// How many chunks of a tile each thread copies.
  static constexpr int kCopies = kPasses * T::kPanels;

  TCMM_DEVICE Loader(const Operand& operand, const BatchIndex& batch, int row, int k,
                     uint32_t first_tile)
      : source_(elements<uint16_t>(operand.matrix) + operand.matrix.offset(batch, row, k) +
                place()),
        pitch_((T::kKMajor ? operand.matrix.row_stride : operand.matrix.col_stride) / T::kChunk),
        target_(first_tile + T::offset(line(), place() / T::kChunk)),
        rows_left_(operand.rows - row - (T::kKMajor ? 0 : place())) {
    // Repeating the last row of a K-major operand is cheaper than testing each copy.
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass)
      lines_[pass] =
          kChunkBytes * min(line() + pass * kLineStep, T::kKMajor ? rows_left_ - 1 : T::kK);
  }

  /// Starts copy `index` of a tile other than the last. A chunk that crosses the end of an M- or
  /// N-major line is copied whole, as another line follows.
  TCMM_DEVICE void copy(int index, uint32_t stage, bool wanted, int k) const {
    const int pass = index / T::kPanels;
    const int panel = index % T::kPanels;
    const bool is_inside = T::kKMajor || panel * kPanelElements < rows_left_;
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %2, 0;"
        "@p cp.async.cg.shared.global.L2::128B [%0], [%1], 16; }" ::"r"(target(stage, pass, panel)),
        "l"(source(pass, panel, k)), "r"(int{wanted && is_inside})
        : "memory");
  }

  /// Starts to copy the last tile, with zeros after its first `k` elements of K.
  TCMM_DEVICE void copy_last(uint32_t stage, int k) const {
#pragma unroll
    for (int i = 0; i < kCopies; ++i) {
      const int pass = i / T::kPanels;
      const int panel = i % T::kPanels;
      const int left = T::kKMajor ? k - place() : rows_left_ - panel * kPanelElements;
      const bool has_line = T::kKMajor || line() + pass * kLineStep < k;
      copy_chunk_async_if(true, target(stage, pass, panel), source(pass, panel, k),
                          has_line ? 2 * min(max(left, 0), T::kChunk) : 0);
    }
  }

  TCMM_DEVICE void next_tile() {
    step_by(source_, T::kKMajor ? T::kK : int64_t{pitch_} * T::kChunk * T::kK);
  }

 private:
  // This thread's first chunk: its line, and its first element within that line.
  static TCMM_DEVICE int line() { return static_cast<int>(threadIdx.x / T::kPanelChunks); }
  static TCMM_DEVICE int place() {
    return static_cast<int>(threadIdx.x % T::kPanelChunks) * T::kChunk;
  }

  TCMM_DEVICE const char* source(int pass, int panel, int k) const {
    const char* start;
    asm("mad.wide.u32 %0, %1, %2, %3;"
        : "=l"(start)
        : "r"(lines_[pass]), "r"(k > 0 ? pitch_ : 0), "l"(source_));
    return start + panel * T::kLineBytes;
  }

  TCMM_DEVICE uint32_t target(uint32_t stage, int pass, int panel) const {
    return target_ + stage + pass * kLineStep * T::kLineBytes + panel * T::kPanelBytes;
  }

  const uint16_t* source_;   ///< This thread's place in the tile's first line
  uint32_t pitch_;           ///< In chunks. `Access::aligned` promises that it fits
  uint32_t lines_[kPasses];  ///< The line of each pass, times the bytes of a chunk
  uint32_t target_;
  int rows_left_;  ///< From `source_` on
};

}  // namespace tcmm::wmma::swizzled
