#pragma once

#include "device/chunk.cuh"

namespace tcmm::wmma::swizzled {

/// An operand's tile in shared memory, in the orientation that it has in global memory. Its lines
/// are cut into panels of at most 128 bytes, and have no padding. Instead the chunks of each line
/// are permuted, so that the same chunk of eight neighbouring lines covers all the banks.
template <int kTileRows, int kTileK, bool kIsKMajor>
struct OperandTile {
  static constexpr bool kKMajor = kIsKMajor;
  static constexpr int kRows = kTileRows;
  static constexpr int kK = kTileK;
  static constexpr int kLines = kKMajor ? kRows : kK;
  static constexpr int kChunk = kChunkBytes / 2;  ///< In elements
  static constexpr int kPanelChunks = kKMajor ? kK / kChunk : 8;
  static constexpr int kPanels = kKMajor ? 1 : kRows / (kPanelChunks * kChunk);
  static constexpr int kLineBytes = kPanelChunks * kChunkBytes;
  static constexpr int kPanelBytes = kLines * kLineBytes;
  static constexpr int kBytes = kPanels * kPanelBytes;
  static_assert(kBytes == 2 * kRows * kK && kPanelChunks <= 8);

  /// In bytes. The permutation repeats every eight lines.
  static TCMM_DEVICE uint32_t offset(uint32_t line, uint32_t chunk) {
    const uint32_t permuted = (chunk ^ line / (8 / kPanelChunks)) % kPanelChunks;
    return chunk / kPanelChunks * kPanelBytes + line * kLineBytes + permuted * kChunkBytes;
  }
};

}  // namespace tcmm::wmma::swizzled
