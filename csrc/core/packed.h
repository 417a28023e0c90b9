#pragma once

#include <cstdint>
#include <limits>
#include <string_view>

#include "core/portable.h"

// Packed layout 1. torch_tcmm/quantization/packing.py writes it, and exported programs hold it, so
// any change needs a new number.
//
// The weight is N x K, padded to multiples of 128 with finite values. Each band of 128 rows lies in
// the order in which the 256 threads of two warpgroups hand it to wgmma, so that it is one run of
// memory, and each thread's share of a step comes from one 16-byte load.
//
//     codes   [band][slab along K][thread][16 bytes]
//     scales  [band][group along K][pair of rows][scale, zero][row of the pair]
//
// Thread t holds the rows 2 (t / 4) and 2 (t / 4) + 1. Of each 16 k it holds 2 (t % 4), the next,
// and the two that are 8 further on.
namespace tcmm {

enum class WeightFormat : uint8_t { None, Int4, Int8, Fp8 };

constexpr std::string_view name_of(WeightFormat format) {
  switch (format) {
    case WeightFormat::None: return "none";
    case WeightFormat::Int4: return "int4";
    case WeightFormat::Int8: return "int8";
    case WeightFormat::Fp8: return "fp8";
  }
  return {};
}

TCMM_HOST_DEVICE constexpr int bits_of(WeightFormat format) {
  switch (format) {
    case WeightFormat::Int4: return 4;
    case WeightFormat::Int8:
    case WeightFormat::Fp8:
    case WeightFormat::None: break;
  }
  return 8;
}

/// A weight whose elements are `(code - zero) * scale`, rounded to the scales' half-precision
/// dtype. In fp8 the zero is 0, or NaN for a group that has a NaN code.
struct PackedWeight {
  static constexpr int kLayout = 1;
  static constexpr int kSide = 128;  ///< A band's rows, and the padding of K
  static constexpr int kThreads = 256;
  static constexpr int kSlabBytes = kThreads * 16;
  static constexpr int kGroupBytes = kSide * 4;  ///< A band's scales and zeros for one group
  static constexpr int kSmallestGroup = 32;
  static constexpr int kWholeRow = 31;  ///< As `group_bits`

  const void* codes = nullptr;
  const void* scales = nullptr;
  WeightFormat format = WeightFormat::None;
  int group_bits = 0;  ///< A group is 2^group_bits elements of a row
  int padded_k = 0;

  TCMM_HOST_DEVICE constexpr int groups() const {
    return group_bits == kWholeRow ? 1 : padded_k >> group_bits;
  }

  /// A band's bytes of codes for `k` columns.
  TCMM_HOST_DEVICE constexpr int64_t code_bytes(int64_t k) const {
    return k * kSide * bits_of(format) / 8;
  }

  /// Where an element's code starts, in bits. Neighbours along K are 16 bits apart, so one mask
  /// takes out the pair that a register needs.
  TCMM_HOST_DEVICE constexpr int64_t bit_of(int64_t row, int k) const {
    const int bits = bits_of(format);
    const int slab_k = 8 * kSlabBytes / kSide / bits;
    const int thread = static_cast<int>(row % kSide) / 2 * 4 + k % 8 / 2;
    const int in_halves = (k % slab_k / 8 * 2 + static_cast<int>(row % 2)) * bits;
    return 8 * (row / kSide * code_bytes(padded_k) + int64_t{k / slab_k} * kSlabBytes +
                thread * 16) +
           in_halves / 16 * 32 + in_halves % 16 + k % 2 * 16;
  }

  /// Where an element's scale lies, in elements. Its zero is two further on.
  TCMM_HOST_DEVICE constexpr int64_t scale_of(int64_t row, int k) const {
    return (row / kSide * groups() + (k >> group_bits)) * (kGroupBytes / 2) + row % kSide / 2 * 4 +
           row % 2;
  }
};

/// A product's B: weights that differ only in their addresses and their rows, and count as side by
/// side. All but the last are whole bands.
struct PackedWeights {
  static constexpr int kMost = 3;
  static constexpr int kAbsent = std::numeric_limits<int>::max();

  PackedWeight parts[kMost];
  int starts[kMost] = {0, kAbsent, kAbsent};  ///< The first column of B that each gives
};

}  // namespace tcmm
