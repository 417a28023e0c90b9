#pragma once

#include "device/chunk.cuh"
#include "plan/geometry.h"
#include "plan/product.h"

namespace tcmm::wmma {

/// Moves an operand's tiles to shared memory in their own layout, 16 bytes a thread at a time, with
/// zeros outside the matrix. Aligned lines go by asynchronous copy, others through registers.
template <int kRows, int kTileK, int kThreads, bool kUnaligned>
class TileLoader {
 public:
  TCMM_DEVICE TileLoader(const Operand& operand, const BatchIndex& batch, int row, int k, int k_end)
      : operand_(operand), rows_left_(operand.rows - row), k_left_(k_end - k) {
    const bool k_major = operand.access.k_major;
    const int thread = static_cast<int>(threadIdx.x);
    line_ = k_major ? thread / (kTileK / kChunk) : thread / (kRows / kChunk);
    place_ = kChunk * (k_major ? thread % (kTileK / kChunk) : thread % (kRows / kChunk));
    source_ = elements<uint16_t>(operand.matrix) + operand.matrix.offset(batch, row, k) +
              line_ * operand.pitch() + place_;
  }

  /// Starts to load the next tile.
  TCMM_DEVICE void fetch(uint16_t* tile) {
    if (!kUnaligned || operand_.access.aligned) {
      for_each_chunk(tile, [](int, const char* source, int bytes, void* target) {
        copy_chunk_async(target, source, bytes);
      });
    } else {
      for_each_chunk(tile, [&](int i, const char* source, int bytes, void*) {
        chunks_[i].fetch(source, bytes, operand_.end);
      });
    }
  }

  /// Completes what `fetch` started.
  TCMM_DEVICE void deposit(uint16_t* tile) {
    if (kUnaligned && !operand_.access.aligned) {
      for_each_chunk(tile, [&](int i, const char* source, int bytes, void* target) {
        *static_cast<uint4*>(target) = chunks_[i].value(source, bytes);
      });
    }
    source_ += kTileK * operand_.matrix.col_stride;
    k_left_ -= kTileK;
  }

 private:
  static constexpr int kChunk = kChunkBytes / 2;
  static constexpr int kTileChunks = kRows * kTileK / kChunk;
  static constexpr int kChunks = ceil_div(kTileChunks, kThreads);

  template <class Visitor>
  TCMM_DEVICE void for_each_chunk(uint16_t* tile, Visitor visit) const {
    if (kTileChunks < kThreads && threadIdx.x >= kTileChunks) return;
    const bool k_major = operand_.access.k_major;
    const int line_step = k_major ? kThreads * kChunk / kTileK : kThreads * kChunk / kRows;
    const int pitch = (k_major ? kTileK : kRows) + kPadding;
    const int lines_left = (k_major ? rows_left_ : k_left_) - line_;
    const int bytes = 2 * min(max((k_major ? k_left_ : rows_left_) - place_, 0), kChunk);
    const uint16_t* source = source_;
    uint16_t* target = tile + line_ * pitch + place_;
#pragma unroll
    for (int i = 0; i < kChunks; ++i) {
      visit(i, reinterpret_cast<const char*>(source), i * line_step < lines_left ? bytes : 0, target);
      step_by(source, line_step * operand_.pitch());
      target += line_step * pitch;
    }
  }

  const Operand& operand_;
  const uint16_t* source_;
  int rows_left_;
  int k_left_;
  int line_;
  int place_;  ///< In the line
  UnalignedChunk chunks_[kChunks];
};

}  // namespace tcmm::wmma
