#pragma once

#include <algorithm>
#include <cstdint>

#include "plan/schedule/dense.h"

namespace tcmm {

/// Spreads the tiles of a partly filled last wave over all the persistent blocks, by cutting their
/// K into parts. Every tile is cut at the same places, so blocks that run together still share
/// their operands in L2. Most blocks take one long part. Those left over, the fillers, each take
/// the short last parts of several tiles:
///
///     3 tiles, 4 blocks      tile 0   [ block 0          ][ 3 ]
///                            tile 1   [ block 1          ][ 3 ]
///                            tile 2   [ block 2          ][ 3 ]
///
/// A block's items are `blockIdx.x`, then `next` of each, while they are below `items()`.
class StreamK {
 public:
  /// How finely it pays to cut. The defaults suit tensor cores, on which a K tile is quick.
  struct Grain {
    int most_long_parts = 4;  ///< One warp adds up a tile's parts, one after another
    int most_short_parts = 1;
    double hand_over = 4;       ///< Passing on a part's accumulators, in K tiles
    int most_filler_parts = 7;  ///< A filler that takes more finishes last
  };

  constexpr StreamK() = default;

  /// Cuts nothing: each block takes whole items of a schedule that has `items` of them.
  constexpr explicit StreamK(int64_t items)
      : items_(static_cast<uint32_t>(items)), whole_(items_) {}

  /// `tiles` and `blocks` must be multiples of the cluster's size. If cutting would gain nothing,
  /// `parts()` is 1.
  constexpr StreamK(int64_t tiles, int blocks, int64_t k_tiles, const Grain& grain)
      : StreamK(tiles) {
    const auto left = static_cast<int>(tiles % blocks);
    if (left == 0) return;
    const auto k = static_cast<double>(k_tiles);
    const auto long_parts = static_cast<int>(std::clamp<double>(
        k / std::max(2 * grain.hand_over, 2.0), 1, std::min(blocks / left, grain.most_long_parts)));
    const int fillers = blocks - long_parts * left;
    int64_t length = ceil_div(k_tiles, long_parts);
    int short_parts = 0;
    for (int count = 1; count <= grain.most_short_parts && 0 < fillers && fillers < left; ++count) {
      const auto filler_parts = ceil_div(count * left, fillers);
      if (filler_parts > grain.most_filler_parts) break;
      // A filler's parts, with their hand-overs, take as long as one long part.
      const auto turns = static_cast<double>(long_parts * filler_parts);
      const auto each = static_cast<int64_t>((k - turns * grain.hand_over) / (turns + count));
      const int64_t shorter = ceil_div(k_tiles - count * each, long_parts);
      const double extra = (count - std::max(short_parts, 1)) * grain.hand_over;
      if (each < 1 || static_cast<double>(length - shorter) <= extra) continue;
      length = shorter;
      short_parts = count;
    }
    length_ = static_cast<int>(length);
    long_parts_ = static_cast<int>(std::min<int64_t>(long_parts, ceil_div(k_tiles, length)));
    const int64_t rest = k_tiles - long_parts_ * length;
    short_length_ = rest > 0 ? static_cast<int>(ceil_div(rest, short_parts)) : 0;
    parts_ = long_parts_ + (rest > 0 ? static_cast<int>(ceil_div(rest, short_length_)) : 0);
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
      const int shorts = std::max(part.index - long_parts_, 0);
      work.k_begin = (part.index - shorts) * length_ + shorts * short_length_;
      work.k_tiles =
          std::min(work.k_tiles - work.k_begin, part.index < long_parts_ ? length_ : short_length_);
    }
    return work;
  }

 private:
  uint32_t items_ = 0;
  uint32_t whole_ = 0;  ///< The items before the last wave
  uint32_t first_filler_ = 0;
  uint32_t fillers_ = 0;
  Divisor tiles_;
  int parts_ = 1;
  int long_parts_ = 1;
  int length_ = 0;
  int short_length_ = 0;
};

/// Where the parts of the cut tiles meet, in the workspace.
struct PartialTiles {
  static constexpr int kMostWarps = 16;

  void* accumulators = nullptr;  ///< By tile, part and warp
  uint64_t* arrivals = nullptr;  ///< `kMostWarps` for each tile. They need not be cleared
};

}  // namespace tcmm
