#pragma once

#include "kernels/wgmma/store/box_layout.cuh"

namespace tcmm::wgmma {

/// Writes 16 rows of a warp's results from wgmma's register layout to global memory. Each
/// warp has its own buffers, so none waits for another.
template <int kTileColumns>
class BoxWriter {
 public:
  using Halves = BoxLayout<2, kTileColumns>;
  using Floats = BoxLayout<4, kTileColumns>;
  static constexpr int kColumns = Halves::kColumns;
  static constexpr int kPairs = Halves::kValues / 2;  ///< Of half-precision values, in each lane

  TCMM_DEVICE BoxWriter(char* staging, const uint64_t& cache_policy)
      : staging_(staging), cache_policy_(cache_policy) {}

  /// If `wanted` is false nothing is stored, which saves the caller a branch. It must be the same
  /// in every call of a launch, because the wait for a free buffer counts the stores.
  TCMM_DEVICE void write_by_tma(const CUtensorMap& map, const Box& box,
                                const uint32_t (&pairs)[kPairs], bool wanted) {
    const uint32_t buffer = take_buffer<Halves>();
#pragma unroll
    for (int i = 0; i < kPairs / 4; ++i)
      store_matrices(Halves{lane_index()}.line_of_group(buffer, i), &pairs[4 * i]);
    send(map, box, buffer, wanted);
  }

  /// A launch writes only floats, or only halves.
  TCMM_DEVICE void write_floats(const CUtensorMap& map, const Box& box, Floats layout,
                                const float* values) {
    const uint32_t buffer = take_buffer<Floats>();
#pragma unroll
    for (int i = 0; i < Floats::kValues / 2; ++i)
      store_shared_pair(layout.place_of_pair(buffer, i), values[2 * i], values[2 * i + 1]);
    send(map, box, buffer, true);
  }

  /// For output rows that are not aligned for TMA. Writing part of a 32-byte sector is slow, so
  /// each row stops at a sector's end and carries the rest over to the next box. A tile's boxes
  /// must be written left to right.
  TCMM_DEVICE void write_unaligned(const Output& output, const Box& box,
                                   const uint32_t (&pairs)[kPairs], bool first, bool last) const {
    constexpr int kChunk = kChunkBytes / 2;
    constexpr int kLanesPerRow = kColumns / kChunk;
    const int lane = lane_index_here();
    // Returning early would make ptxas treat the whole kernel as divergent.
    const int rows = box.inner < output.n ? min(output.m - box.outer, kStoreBoxRows) : 0;
    const int columns = min(output.n - box.inner, kColumns);
    uint16_t* corner = elements<uint16_t>(output.matrix) +
                       output.matrix.offset(box.batch, box.outer, 0) + box.inner;

    __syncwarp();
    if (!first) {
      uint16_t* carried = line(lane % kStoreBoxRows) - kSector + lane / kStoreBoxRows * kChunk;
      *reinterpret_cast<uint4*>(carried) = *reinterpret_cast<const uint4*>(carried + kColumns);
    }
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kPairs / 4; ++i) {
      store_matrices(
          shared_address(line(lane % kStoreBoxRows) + (2 * i + lane / kStoreBoxRows) * kChunk),
          &pairs[4 * i]);
    }
    __syncwarp();

    // Calls `write(start, values, lead, inside)` for this lane's rows; `lead` is how far the row
    // starts into a sector.
    const int place = lane % kLanesPerRow;
    const auto for_each_row = [&](auto write) {
      constexpr int kRowStep = kWarpSize / kLanesPerRow;
      uint16_t* start = corner + lane / kLanesPerRow * output.matrix.row_stride;
#pragma unroll
      for (int i = 0; i < kStoreBoxRows;
           i += kRowStep, step_by(start, kRowStep * output.matrix.row_stride)) {
        const int row = i + lane / kLanesPerRow;
        write(start, line(row), static_cast<int>(reinterpret_cast<uintptr_t>(start) / 2 % kSector),
              row < rows);
      }
    };
    for_each_row([&](uint16_t* start, const uint16_t* values, int lead, bool inside) {
      const int col = place * kChunk - lead;
      const auto* words = reinterpret_cast<const uint32_t*>(values) + (col >> 1);
      const auto pair = [&](int i) { return __funnelshift_r(words[i], words[i + 1], 16 * col); };
      store_if(inside && (!first || col >= 0) && col + kChunk <= columns, start + col,
               uint4{pair(0), pair(1), pair(2), pair(3)});
#pragma unroll
      for (int i = 0; first && i < kChunk; i += kLanesPerRow) {
        const int head = i + place;
        store_if(inside && head < min(-lead & (kChunk - 1), columns), start + head, values[head]);
      }
    });
    if (!last && box.inner + kColumns < output.n) return;
    for_each_row([&](uint16_t* start, const uint16_t* values, int lead, bool inside) {
#pragma unroll
      for (int i = 0; i < kSector; i += kLanesPerRow) {
        const int tail = min((columns + lead) & -kChunk, kColumns) - lead + i + place;
        store_if(inside && tail < columns && (!first || tail >= 0), start + tail, values[tail]);
      }
    });
  }

  /// Must be called before the block exits.
  TCMM_DEVICE void drain() const { wait_for_store_sources<0>(); }

 private:
  static constexpr int kSector = 16;  ///< In elements

  /// Where a row of an unaligned box is staged. The sector carried over from the previous box lies
  /// just before it. The pitch is an odd number of chunks, which spreads rows over the banks.
  TCMM_DEVICE uint16_t* line(int row) const {
    return reinterpret_cast<uint16_t*>(staging_) + row * (kSector + kColumns + 8) + kSector;
  }

  /// Waits until TMA has read the oldest buffer, and returns it.
  template <class Layout>
  TCMM_DEVICE uint32_t take_buffer() {
    const uint32_t buffer = shared_address(staging_) + next_buffer_ * Layout::kBytes;
    next_buffer_ = (next_buffer_ + 1) % Layout::kBuffers;
    wait_for_store_sources<Layout::kBuffers - 1>();
    __syncwarp();
    return buffer;
  }

  TCMM_DEVICE void send(const CUtensorMap& map, const Box& box, uint32_t buffer, bool wanted) {
    fence_for_async_reads();
    __syncwarp();
    if (elect_one() && wanted) store_box(map, box, buffer, cache_policy_);
  }

  char* staging_;
  const uint64_t& cache_policy_;
  uint32_t next_buffer_ = 0;
};

}  // namespace tcmm::wgmma
