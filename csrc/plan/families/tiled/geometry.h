#pragma once

#include <algorithm>

#include "plan/configs.h"

// The layout of shared memory, which both the planner and the kernel need.
namespace tcmm::tiled {

constexpr bool is_async(const Config& config) { return config.load == Load::Async; }

constexpr bool loads_through_registers(const Config& config) {
  return config.family == Family::Tiled && !is_async(config);
}

/// Keeps lines 16-byte aligned while spreading a transposing store over the banks.
constexpr int kPadding = 4;
constexpr int kStripRows = 16;
constexpr int kStripColumns = 32;

/// With Load::Async, a stage holds A's tile and then B's, in panels of 32 rows by 32 of K.
constexpr int kPanelSide = 32;
constexpr int kLineBytes = kPanelSide * static_cast<int>(sizeof(float));
constexpr int kPanelBytes = kPanelSide * kLineBytes;

constexpr int panels_of(const Config& config) {
  return (config.tile.m + config.tile.n) / kPanelSide;
}

/// As many as fit beside the SM's other blocks, up to four.
constexpr int stages_of(const Config& config) {
  constexpr int kPanelsPerSm = 54;
  return std::min(kPanelsPerSm / config.blocks_per_sm / panels_of(config), 4);
}

/// Holds the stages and a spare line, and later each warp's sums. The stages' barriers follow it.
constexpr int buffer_bytes(const Config& config) {
  const int warp_columns = config.subtile.n / 4 * kStripColumns;
  const int sums = config.tile.m * config.tile.n / warp_columns * (warp_columns + kPadding);
  return std::max(stages_of(config) * panels_of(config) * kPanelBytes + kLineBytes,
                  sums * static_cast<int>(sizeof(float)));
}

constexpr int shared_bytes(const Config& config) {
  if (is_async(config))
    return buffer_bytes(config) + stages_of(config) * static_cast<int>(sizeof(uint64_t));
  const int tiles = 2 * config.tile.k * (config.tile.m + config.tile.n + 2 * kPadding);
  const int strips = config.subtiles() / 32 * kStripRows * kStripColumns;
  return size_of(config.facts().accumulator()) * std::max(tiles, strips);
}

}  // namespace tcmm::tiled
