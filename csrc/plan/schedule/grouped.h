#pragma once

#include <algorithm>
#include <cstdint>

#include "core/groups.h"
#include "plan/schedule/dense.h"

// A kernel stops at the edge of a matrix, and knows nothing of groups. So the ragged dimension is
// given the extent kRaggedExtent, and each group is shifted along it until it ends at that edge.
// Two batch dimensions, whose strides are minus and plus the pitch, undo the shift in the address:
//
//     (kRaggedExtent - end + i) * pitch  -  kRaggedExtent * pitch  +  end * pitch  =  i * pitch
//
// Loads past a group's end then give zeros, and stores there are dropped, by TMA too.
namespace tcmm {

/// The heights of a tile that is fitted to its group are multiples of this.
constexpr int kFittedRowStep = 16;

/// An entry of the table that a small kernel writes before the GEMM. With a ragged M there is one
/// for each row of tiles, and with a ragged K one for each group.
struct alignas(16) GroupSpan {
  int group = -1;  ///< Negative in the entries that are left over, which come last
  int start = 0;
  int end = 0;
  int first_entry = 0;  ///< Of this group
};

/// One block's tile, in shifted coordinates.
struct alignas(16) GroupedWork {
  int group = -1;  ///< Negative if there is no more work
  int end = 0;
  int row = 0;
  int col = 0;
  int k = 0;
  int k_count = 0;
  int height = 0;
  int k_tiles = 0;  ///< At least 1: for an empty group, a tile of zeros

  TCMM_HOST_DEVICE constexpr bool present() const { return group >= 0; }
  TCMM_HOST_DEVICE constexpr BatchIndex batch() const { return {{kRaggedExtent, end, group}}; }
};

/// Numbers the work items of a grouped GEMM. An item is a cluster's tiles. A group's items are
/// consecutive, so that blocks that run together share its operands in L2.
class GroupedSchedule {
 public:
  constexpr GroupedSchedule() = default;

  /// `shape` has the whole ragged dimension. If `fits_height`, a group's rows are shared evenly
  /// among its tiles, and multicast must be along N alone.
  constexpr GroupedSchedule(const Groups& groups, const Schedule::Shape& shape, bool fits_height)
      : ragged_(groups.ragged),
        fits_height_(fits_height),
        tile_(shape.tile),
        multicast_(shape.multicast),
        k_(static_cast<int>(shape.k)),
        entry_rows_(shape.tile.m * shape.multicast.m),
        entry_items_(static_cast<uint32_t>(shape.clusters_n() *
                                           (ragged_ == Ragged::K ? shape.clusters_m() : 1))),
        entries_(static_cast<int>(most_entries(groups, shape))),
        band_(std::max<int>(kBandRows / static_cast<int>(entry_rows_.value()), 1)) {
    if (ragged_ == Ragged::K) within_group_ = Schedule(shape);
  }

  /// Whatever the groups' sizes. Each group that is not empty may add a partial row of tiles.
  static constexpr int64_t most_entries(const Groups& groups, const Schedule::Shape& shape) {
    if (groups.ragged == Ragged::K) return groups.count;
    const int64_t partial = std::min(groups.count, groups.length);
    return (groups.length - partial) / (shape.tile.m * shape.multicast.m) + partial;
  }

  TCMM_HOST_DEVICE constexpr Ragged ragged() const { return ragged_; }
  TCMM_HOST_DEVICE constexpr int entries() const { return entries_; }
  TCMM_HOST_DEVICE constexpr uint32_t items() const { return entries_ * entry_items_.value(); }
  TCMM_HOST_DEVICE constexpr uint32_t entry_of(uint32_t item) const {
    return entry_items_.quotient(item);
  }

  /// How many entries a group of this many rows takes, if M is ragged.
  TCMM_HOST_DEVICE constexpr int entries_for(int rows) const {
    return static_cast<int>(entry_rows_.quotient(rows + entry_rows_.value() - 1));
  }

  /// `span` is the item's entry, and `rank` the block's place in its cluster.
  TCMM_HOST_DEVICE constexpr GroupedWork at(uint32_t item, const GroupSpan& span, int rank) const {
    if (span.group < 0) return {};
    const uint32_t index = item - span.first_entry * entry_items_.value();
    const int size = span.end - span.start;
    GroupedWork work{.group = span.group, .end = span.end, .k_count = k_, .height = tile_.m};
    if (ragged_ == Ragged::M) {
      place_among_rows(work, index, size, rank);
    } else {
      const Work tile = within_group_.at(index * multicast_.blocks() + rank);
      work.row = tile.row;
      work.col = tile.col;
      work.k = kRaggedExtent - size;
      work.k_count = size;
    }
    work.k_tiles = work.k_count == 0 ? 1 : (work.k_count - 1) / tile_.k + 1;
    return work;
  }

 private:
  /// A large group is walked in bands of this many rows, column by column.
  static constexpr int kBandRows = 2048;

  TCMM_HOST_DEVICE constexpr void place_among_rows(GroupedWork& work, uint32_t index, int rows,
                                                   int rank) const {
    const uint32_t entries = entries_for(rows);
    const uint32_t first = entry_of(index) / band_ * band_;
    const uint32_t breadth = entries - first < band_ ? entries - first : band_;
    index -= first * entry_items_.value();
    const uint32_t entry = first + index % breadth;
    work.col = (static_cast<int>(index / breadth) * multicast_.n + rank % multicast_.n) * tile_.n;
    work.row = kRaggedExtent - rows;
    if (!fits_height_) {
      work.row += (static_cast<int>(entry) * multicast_.m + rank / multicast_.n) * tile_.m;
      return;
    }
    const uint32_t steps = (rows + kFittedRowStep - 1) / kFittedRowStep;
    const uint32_t each = steps / entries;
    const uint32_t taller = steps - each * entries;
    work.row += static_cast<int>(entry * each + (entry < taller ? entry : taller)) * kFittedRowStep;
    work.height = static_cast<int>(each + (entry < taller ? 1 : 0)) * kFittedRowStep;
  }

  Ragged ragged_ = Ragged::M;
  bool fits_height_ = false;
  Tile tile_;
  Multicast multicast_;
  int k_ = 0;
  Divisor entry_rows_;
  Divisor entry_items_;
  int entries_ = 0;
  uint32_t band_ = 1;  ///< In entries
  Schedule within_group_;
};

/// A schedule, with its places in the workspace.
struct GroupTable {
  GroupedSchedule schedule;
  GroupSpan* spans = nullptr;
  uint32_t* items_taken = nullptr;  ///< By persistent blocks, after their first

  TCMM_HOST_DEVICE constexpr GroupedWork at(uint32_t item, int rank = 0) const {
    if (item >= schedule.items()) return {};
    const GroupSpan span = spans[schedule.entry_of(item)];
    return schedule.at(item, span, rank);
  }
};

}  // namespace tcmm
