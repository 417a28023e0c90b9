#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "core/divisor.h"
#include "core/matrix.h"
#include "core/multicast.h"
#include "plan/configs.h"

namespace tcmm {

/// Rasterisation: the order in which tiles are numbered within a band. With multicast, a cluster's
/// tiles count as one.
enum class Raster : uint8_t {
  AlongM,   ///< Column by column, in a band of rows
  AlongN,   ///< Row by row, in a band of columns
  Blocked,  ///< As AlongM, but four columns at a time, so each 16 tiles form a 4x4 group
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

/// Numbers the work items of a GEMM so that blocks that run together find their operands in L2. The
/// output is cut into bands, and each band is walked in the opposite direction to the last. With
/// multicast, some of a cluster's tiles may lie outside the output.
class Schedule {
 public:
  static constexpr int kRasterGroupSide = 4;

  struct Shape {
    int64_t m;
    int64_t n;
    int64_t k;
    int64_t matrices;
    Tile tile;
    int splits = 1;
    bool splits_together = true;  ///< Number a tile's splits consecutively, not a split's tiles
    Multicast multicast;
    Raster raster = Raster::AlongM;

    constexpr int64_t clusters_m() const { return ceil_div(m, tile.m * multicast.m); }
    constexpr int64_t clusters_n() const { return ceil_div(n, tile.n * multicast.n); }
    constexpr int64_t items() const {
      return clusters_m() * clusters_n() * multicast.blocks() * splits * matrices;
    }
  };

  constexpr Schedule() = default;

  constexpr explicit Schedule(const Shape& shape)
      : items_(static_cast<uint32_t>(shape.items())),
        tile_(shape.tile),
        cluster_m_bits_(std::countr_zero<uint32_t>(shape.multicast.m)),
        cluster_n_bits_(std::countr_zero<uint32_t>(shape.multicast.n)),
        raster_(shape.raster),
        splits_together_(shape.splits_together),
        splits_(shape.splits) {
    const bool transposed = raster_ == Raster::AlongN;
    const auto down = static_cast<uint32_t>(shape.clusters_m());
    const auto across = static_cast<uint32_t>(shape.clusters_n());
    const uint32_t breadth = transposed ? across : down;
    const uint32_t step = transposed ? tile_.n * shape.multicast.n : tile_.m * shape.multicast.m;
    const uint32_t band = std::clamp<uint32_t>(kBandElements / step, 1, breadth);
    length_ = transposed ? down : across;
    whole_bands_ = breadth / band;
    matrix_clusters_ = Divisor(down * across);
    band_clusters_ = Divisor(band * length_);
    band_ = Divisor(band);
    last_band_ = Divisor(std::max<uint32_t>(breadth % band, 1));
    const auto k_tiles = static_cast<int>(ceil_div(shape.k, shape.tile.k));
    k_tiles_ = k_tiles / shape.splits;
    longer_splits_ = k_tiles % shape.splits;
  }

  TCMM_HOST_DEVICE constexpr uint32_t items() const { return items_; }
  TCMM_HOST_DEVICE constexpr int splits() const { return static_cast<int>(splits_.value()); }

  /// The blocks of a cluster take consecutive items: neighbouring tiles, and then their splits.
  /// A kernel that always rasterises AlongM with `splits_together` may set `kPlain`, which compiles
  /// out the other cases.
  template <bool kPlain = false>
  TCMM_HOST_DEVICE constexpr Work at(uint32_t item) const {
    const uint32_t rank_n = pop_bits(item, cluster_n_bits_);
    const uint32_t rank_m = pop_bits(item, cluster_m_bits_);
    const bool splits_together = kPlain || splits_together_;
    int split = splits_together ? static_cast<int>(splits_.pop_digit(item)) : 0;
    const Place place =
        place_of(matrix_clusters_.pop_digit(item), kPlain ? Raster::AlongM : raster_);
    if (!splits_together) split = static_cast<int>(splits_.pop_digit(item));
    return {.row = static_cast<int>((place.m << cluster_m_bits_) + rank_m) * tile_.m,
            .col = static_cast<int>((place.n << cluster_n_bits_) + rank_n) * tile_.n,
            .matrix = item,
            .split = split,
            .k_begin = split * k_tiles_ + (split < longer_splits_ ? split : longer_splits_),
            .k_tiles = k_tiles_ + (split < longer_splits_ ? 1 : 0)};
  }

 private:
  /// A band's width in output elements, chosen so that one wave of the largest tiles covers a
  /// nearly square part of the output.
  static constexpr uint32_t kBandElements = 2048;

  /// A cluster's coordinates in the output.
  struct Place {
    uint32_t m;
    uint32_t n;
  };

  static TCMM_HOST_DEVICE constexpr uint32_t pop_bits(uint32_t& number, int bits) {
    const uint32_t low = number & ((1U << bits) - 1);
    number >>= bits;
    return low;
  }

  TCMM_HOST_DEVICE constexpr Place place_of(uint32_t index, Raster raster) const {
    uint32_t band = index;
    const uint32_t in_band = band_clusters_.pop_digit(band);
    const Divisor& breadth = band < whole_bands_ ? band_ : last_band_;
    uint32_t along = in_band;
    uint32_t aside = breadth.pop_digit(along);
    if (raster == Raster::Blocked) {
      along -= along % kRasterGroupSide;
      const uint32_t in_strip = in_band - along * breadth.value();
      const uint32_t width =
          length_ - along < kRasterGroupSide ? length_ - along : kRasterGroupSide;
      aside = width == 3 ? in_strip / 3 : in_strip >> (width / 2);
      along += in_strip - aside * width;
    }
    aside += band * band_.value();
    if (band % 2 == 1) along = length_ - 1 - along;
    return raster == Raster::AlongN ? Place{along, aside} : Place{aside, along};
  }

  uint32_t items_ = 0;
  Tile tile_;
  int cluster_m_bits_ = 0;
  int cluster_n_bits_ = 0;
  Raster raster_ = Raster::AlongM;
  bool splits_together_ = true;
  uint32_t length_ = 0;  ///< A band's length, in clusters
  uint32_t whole_bands_ = 0;
  Divisor splits_;
  Divisor matrix_clusters_;
  Divisor band_clusters_;
  Divisor band_;
  Divisor last_band_;
  int k_tiles_ = 0;
  int longer_splits_ = 0;
};

}  // namespace tcmm
