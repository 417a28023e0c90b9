#pragma once

#include <cstdint>

#include "core/divisor.h"
#include "plan/steps/arena.h"
#include "plan/steps/gemm.h"

// The fp32 modes do not store an element that their pieces may have got wrong. They record it in
// the workspace, and a later kernel computes it again.
namespace tcmm {

/// The record of doubtful elements, by tiles of the output. A tile without any is never touched.
struct Doubts {
  static constexpr int kTileSide = 128;
  static constexpr int kStripRows = 16;
  static constexpr int kStripColumns = 32;

  /// Computing this many elements one by one takes as long as computing their whole tile.
  static constexpr uint32_t kFewInTile = 64;

  /// A bit for each element of a tile. A word holds the rows of a strip in one column.
  using Mask = uint16_t[kTileSide / kStripRows][kTileSide];

  /// Of a tile. One 64-bit atomic addition updates both.
  struct alignas(8) Summary {
    uint32_t strips;  ///< A bit for each strip whose part of the mask is written
    uint32_t elements;
  };

  struct Counters {
    uint32_t listed;   ///< The length of `list`
    uint32_t effort;   ///< The doubtful elements, of which a tile counts `kFewInTile` at most
    uint32_t claimed;  ///< Work that the repair's blocks have taken, beyond their first
  };

  Counters* counters = nullptr;  ///< Must start as zeros
  Summary* summaries = nullptr;  ///< So must these
  uint32_t* list = nullptr;      ///< The tiles with any doubts, in no fixed order
  Mask* masks = nullptr;
  Divisor across;  ///< Tiles are numbered along a row, then by row, then by matrix
  Divisor down;
  uint32_t tiles = 0;

  /// The bit in `Summary::strips` for an element's strip.
  static TCMM_HOST_DEVICE constexpr uint32_t strip_bit(uint32_t row, uint32_t col) {
    return 1U << (row % kTileSide / kStripRows * (kTileSide / kStripColumns) +
                  col % kTileSide / kStripColumns);
  }
};

/// Places the parts that must start as zeros.
Doubts place_counters(const Gemm& gemm, Arena& arena);

/// Places the rest.
void place_masks(Doubts& doubts, Arena& arena);

}  // namespace tcmm
