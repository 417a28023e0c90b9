#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "core/divisor.h"
#include "core/matrix.h"
#include "core/sharing.h"
#include "plan/configs.h"

namespace tcmm {

/// The path that consecutive patches take through a band. Without sharing, a patch is one tile.
enum class Order : uint8_t {
  Down,     ///< Column by column, in a band of rows
  Across,   ///< Row by row, in a band of columns
  Squares,  ///< As Down, but four columns at a time, so that 16 in a row make a square
};

/// One block's share of a product: an output tile and a range of K tiles.
struct Work {
  int row;
  int col;
  uint32_t matrix;
  int split;
  int k_begin;  ///< In K tiles
  int k_tiles;
};

/// Numbers the work of a product so that blocks running together share operands in L2: the output
/// is cut into bands, and each runs back the way that the last one came. With sharing, some tiles
/// of a patch may lie outside the output.
class Schedule {
 public:
  static constexpr int kSquareSide = 4;

  struct Shape {
    int64_t m;
    int64_t n;
    int64_t k;
    int64_t matrices;
    Tile tile;
    int splits = 1;
    bool splits_together = true;  ///< A tile's splits are consecutive items, not a matrix apart
    Sharing sharing;
    Order order = Order::Down;

    constexpr int64_t steps_down() const { return ceil_div(m, tile.m * sharing.down); }
    constexpr int64_t steps_across() const { return ceil_div(n, tile.n * sharing.across); }
    constexpr int64_t items() const {
      return steps_down() * steps_across() * sharing.blocks() * splits * matrices;
    }
  };

  constexpr Schedule() = default;

  constexpr explicit Schedule(const Shape& shape)
      : items_(static_cast<uint32_t>(shape.items())),
        tile_(shape.tile),
        patch_down_bits_(std::countr_zero<uint32_t>(shape.sharing.down)),
        patch_across_bits_(std::countr_zero<uint32_t>(shape.sharing.across)),
        order_(shape.order),
        splits_together_(shape.splits_together),
        splits_(shape.splits) {
    const bool transposed = order_ == Order::Across;
    const auto down = static_cast<uint32_t>(shape.steps_down());
    const auto across = static_cast<uint32_t>(shape.steps_across());
    const uint32_t breadth = transposed ? across : down;
    const uint32_t step =
        transposed ? tile_.n * shape.sharing.across : tile_.m * shape.sharing.down;
    const uint32_t band = std::clamp<uint32_t>(kBandElements / step, 1, breadth);
    length_ = transposed ? down : across;
    whole_bands_ = breadth / band;
    matrix_steps_ = Divisor(down * across);
    band_steps_ = Divisor(band * length_);
    band_ = Divisor(band);
    last_band_ = Divisor(std::max<uint32_t>(breadth % band, 1));
    const auto k_tiles = static_cast<int>(ceil_div(shape.k, shape.tile.k));
    k_tiles_ = k_tiles / shape.splits;
    longer_splits_ = k_tiles % shape.splits;
  }

  TCMM_HOST_DEVICE constexpr uint32_t items() const { return items_; }
  TCMM_HOST_DEVICE constexpr int splits() const { return static_cast<int>(splits_.value()); }

  /// The blocks of a cluster take consecutive items: a patch, or the splits of one tile. A kernel
  /// whose schedules are all `Down`, with the splits together, may say so with `kPlain`.
  template <bool kPlain = false>
  TCMM_HOST_DEVICE constexpr Work at(uint32_t item) const {
    const uint32_t patch_col = pop_bits(item, patch_across_bits_);
    const uint32_t patch_row = pop_bits(item, patch_down_bits_);
    const bool splits_together = kPlain || splits_together_;
    int split = splits_together ? static_cast<int>(splits_.pop_digit(item)) : 0;
    const Step step = step_at(matrix_steps_.pop_digit(item), kPlain ? Order::Down : order_);
    if (!splits_together) split = static_cast<int>(splits_.pop_digit(item));
    return {.row = static_cast<int>((step.down << patch_down_bits_) + patch_row) * tile_.m,
            .col = static_cast<int>((step.across << patch_across_bits_) + patch_col) * tile_.n,
            .matrix = item,
            .split = split,
            .k_begin = split * k_tiles_ + (split < longer_splits_ ? split : longer_splits_),
            .k_tiles = k_tiles_ + (split < longer_splits_ ? 1 : 0)};
  }

 private:
  /// One round of the largest tiles then covers about a square.
  static constexpr uint32_t kBandElements = 2048;

  struct Step {
    uint32_t down;
    uint32_t across;
  };

  static TCMM_HOST_DEVICE constexpr uint32_t pop_bits(uint32_t& number, int bits) {
    const uint32_t low = number & ((1U << bits) - 1);
    number >>= bits;
    return low;
  }

  TCMM_HOST_DEVICE constexpr Step step_at(uint32_t index, Order order) const {
    uint32_t band = index;
    const uint32_t in_band = band_steps_.pop_digit(band);
    const Divisor& breadth = band < whole_bands_ ? band_ : last_band_;
    uint32_t along = in_band;
    uint32_t aside = breadth.pop_digit(along);
    if (order == Order::Squares) {
      along -= along % kSquareSide;
      const uint32_t in_strip = in_band - along * breadth.value();
      const uint32_t width = length_ - along < kSquareSide ? length_ - along : kSquareSide;
      aside = width == 3 ? in_strip / 3 : in_strip >> (width / 2);
      along += in_strip - aside * width;
    }
    aside += band * band_.value();
    if (band % 2 == 1) along = length_ - 1 - along;
    return order == Order::Across ? Step{along, aside} : Step{aside, along};
  }

  uint32_t items_ = 0;
  Tile tile_;
  int patch_down_bits_ = 0;
  int patch_across_bits_ = 0;
  Order order_ = Order::Down;
  bool splits_together_ = true;
  uint32_t length_ = 0;  ///< Of a band, in steps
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
