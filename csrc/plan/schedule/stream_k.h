#pragma once

#include <algorithm>
#include <cstdint>

#include "plan/schedule/dense.h"

namespace tcmm {

/// Spreads the tiles of a partly filled last wave over all the persistent blocks, by cutting their
/// K into parts. Every tile is cut at the same places, so blocks that run together still share
/// their operands in L2. Most blocks take one long part. Those left over, the fillers, each take
/// the short last part of several tiles:
///
///     3 tiles, 4 blocks      tile 0   [ block 0          ][ 3 ]
///                            tile 1   [ block 1          ][ 3 ]
///                            tile 2   [ block 2          ][ 3 ]
///
/// A block's items are `blockIdx.x`, then `next` of each, while they are below `items()`.
class StreamK {
 public:
  /// One warp adds up a tile's parts one after another, so more would cost more than they save.
  static constexpr int kMostLongParts = 4;

  constexpr StreamK() = default;

  /// Cuts nothing: each block takes whole items of a schedule that has `items` of them.
  constexpr explicit StreamK(int64_t items)
      : items_(static_cast<uint32_t>(items)), whole_(items_) {}

  /// `tiles` and `blocks` must be multiples of the cluster's size. If cutting would gain nothing,
  /// `parts()` is 1.
  constexpr StreamK(int64_t tiles, int blocks, int64_t k_tiles) : StreamK(tiles) {
    const auto left = static_cast<int>(tiles % blocks);
    if (left == 0) return;
    const int64_t long_parts =
        std::clamp<int64_t>(k_tiles / (2 * kHandOver), 1, std::min(blocks / left, kMostLongParts));
    const int64_t fillers = blocks - long_parts * left;
    // A filler's parts, with their hand-overs, take as long as one long part.
    const int64_t turns = fillers == 0 ? 0 : long_parts * ceil_div(left, fillers);
    const int64_t rest = (k_tiles - turns * kHandOver) / (turns + 1);
    const bool has_fillers = fillers >= 1 && fillers < left && rest >= 1;
    length_ = static_cast<int>(ceil_div(k_tiles - (has_fillers ? rest : 0), long_parts));
    parts_ = static_cast<int>(ceil_div(k_tiles, length_));
    if (parts_ == 1) return;
    tiles_ = Divisor(left);
    whole_ -= left;
    items_ = whole_ + parts_ * left;
    first_filler_ = whole_ + static_cast<uint32_t>(long_parts * left);
    fillers_ = static_cast<uint32_t>(fillers);
  }

  TCMM_HOST_DEVICE constexpr uint32_t items() const { return items_; }
  TCMM_HOST_DEVICE constexpr int parts() const { return parts_; }
  TCMM_HOST_DEVICE constexpr bool is_cut(uint32_t item) const { return item >= whole_; }

  constexpr int64_t whole_tiles() const { return whole_; }
  constexpr int64_t cut_tiles() const { return parts_ == 1 ? 0 : tiles_.value(); }
  constexpr int longest_part() const { return length_; }  ///< In K tiles

  TCMM_HOST_DEVICE constexpr uint32_t next(uint32_t item, uint32_t blocks) const {
    if (!is_cut(item)) return item + blocks;
    return item >= first_filler_ ? item + fillers_ : items_;
  }

  /// Which of the cut tiles an item belongs to, and which part of it the item is.
  struct Part {
    uint32_t tile;
    int index;
  };

  TCMM_HOST_DEVICE constexpr Part part_of(uint32_t item) const {
    uint32_t index = item - whole_;
    const uint32_t tile = tiles_.pop_digit(index);
    return {tile, static_cast<int>(index)};
  }

  TCMM_HOST_DEVICE constexpr Work at(const Schedule& schedule, uint32_t item) const {
    const Part part = part_of(item);
    Work work = schedule.at(is_cut(item) ? whole_ + part.tile : item);
    if (is_cut(item)) {
      work.k_begin = part.index * length_;
      work.k_tiles = std::min(work.k_tiles - work.k_begin, length_);
    }
    return work;
  }

 private:
  /// Passing on a part's accumulators takes about as long as this many K tiles.
  static constexpr int kHandOver = 4;

  uint32_t items_ = 0;
  uint32_t whole_ = 0;  ///< The items before the last wave
  uint32_t first_filler_ = 0;
  uint32_t fillers_ = 0;
  Divisor tiles_;
  int parts_ = 1;
  int length_ = 0;
};

/// Where the parts of the cut tiles meet, in the workspace.
struct PartialTiles {
  static constexpr int kMostWarps = 16;

  void* accumulators = nullptr;  ///< By tile, part and warp
  uint64_t* arrivals = nullptr;  ///< `kMostWarps` for each tile. They need not be cleared
};

}  // namespace tcmm
