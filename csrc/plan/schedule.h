#pragma once

#include <algorithm>
#include <cstdint>

#include "core/divisor.h"
#include "core/matrix.h"
#include "plan/configs.h"

namespace tcmm {

/// Two blocks of a cluster may take neighbouring tiles and load their common operand once.
enum class Sharing : uint8_t { None, A, B };

/// One block's share of a product: an output tile and a range of K tiles.
struct Work {
  int row;
  int col;
  uint32_t matrix;
  int split;
  int k_begin;  ///< In K tiles
  int k_tiles;
};

/// Numbers the work of a product so that blocks running together share operands in L2: tiles go
/// down a band of rows, then across, and each band runs back the way that the last one came.
/// With sharing, the second tile of a pair may lie outside the output.
class Schedule {
 public:
  struct Shape {
    int64_t m;
    int64_t n;
    int64_t k;
    int64_t matrices;
    Tile tile;
    int splits = 1;
    Sharing sharing = Sharing::None;

    constexpr int64_t steps_down() const {
      return ceil_div(m, tile.m * (sharing == Sharing::B ? 2 : 1));
    }
    constexpr int64_t steps_across() const {
      return ceil_div(n, tile.n * (sharing == Sharing::A ? 2 : 1));
    }
    constexpr int64_t items() const {
      return steps_down() * steps_across() * (sharing == Sharing::None ? 1 : 2) * splits * matrices;
    }
  };

  constexpr Schedule() = default;

  constexpr explicit Schedule(const Shape& shape)
      : items_(static_cast<uint32_t>(shape.items())), tile_(shape.tile), sharing_(shape.sharing) {
    const auto down = static_cast<uint32_t>(shape.steps_down());
    const auto k_tiles = static_cast<int>(ceil_div(shape.k, shape.tile.k));
    const uint32_t step_rows = shape.tile.m * (shape.sharing == Sharing::B ? 2 : 1);
    const uint32_t band = std::clamp<uint32_t>(kBandRows / step_rows, 1, down);
    across_ = static_cast<uint32_t>(shape.steps_across());
    whole_bands_ = down / band;
    splits_ = Divisor(shape.splits);
    matrix_steps_ = Divisor(down * across_);
    band_steps_ = Divisor(band * across_);
    band_ = Divisor(band);
    last_band_ = Divisor(std::max<uint32_t>(down % band, 1));
    k_tiles_ = k_tiles / shape.splits;
    longer_splits_ = k_tiles % shape.splits;
  }

  TCMM_HOST_DEVICE constexpr uint32_t items() const { return items_; }
  TCMM_HOST_DEVICE constexpr int splits() const { return static_cast<int>(splits_.value()); }
  TCMM_HOST_DEVICE constexpr Sharing sharing() const { return sharing_; }

  /// The blocks of a cluster take consecutive items: a pair, or the splits of one tile.
  TCMM_HOST_DEVICE constexpr Work at(uint32_t item) const {
    const uint32_t second = item % 2;
    if (sharing_ != Sharing::None) item /= 2;
    const auto split = static_cast<int>(splits_.pop_digit(item));
    uint32_t band = matrix_steps_.pop_digit(item);
    uint32_t across = band_steps_.pop_digit(band);
    uint32_t down =
        band * band_.value() + (band < whole_bands_ ? band_ : last_band_).pop_digit(across);
    if (band % 2 == 1) across = across_ - 1 - across;
    if (sharing_ == Sharing::A) across = 2 * across + second;
    if (sharing_ == Sharing::B) down = 2 * down + second;
    return {.row = static_cast<int>(down) * tile_.m,
            .col = static_cast<int>(across) * tile_.n,
            .matrix = item,
            .split = split,
            .k_begin = split * k_tiles_ + (split < longer_splits_ ? split : longer_splits_),
            .k_tiles = k_tiles_ + (split < longer_splits_ ? 1 : 0)};
  }

 private:
  /// One round of the largest tiles then covers about a square.
  static constexpr uint32_t kBandRows = 2048;

  uint32_t items_ = 0;
  Tile tile_;
  Sharing sharing_ = Sharing::None;
  uint32_t across_ = 0;
  uint32_t whole_bands_ = 0;
  Divisor splits_;
  Divisor matrix_steps_;
  Divisor band_steps_;
  Divisor band_;
  Divisor last_band_;
  int k_tiles_ = 0;
  int longer_splits_ = 0;
};

}  // namespace tcmm
