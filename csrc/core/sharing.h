#pragma once

#include <array>

namespace tcmm {

/// The blocks of a cluster may take a patch of neighbouring tiles, and load what they have in
/// common once. Ranks run across the patch, then down. Each side is a power of two.
struct Sharing {
  static constexpr int kMostBlocks = 4;

  int down = 1;    ///< Blocks that share a tile of B
  int across = 1;  ///< Blocks that share a tile of A

  bool operator==(const Sharing&) const = default;

  constexpr int blocks() const { return down * across; }
};

constexpr auto kPatches = std::to_array<Sharing>({{1, 2}, {2, 1}, {2, 2}, {1, 4}, {4, 1}});

}  // namespace tcmm
