#pragma once

#include <cfloat>
#include <climits>

#include "device/numeric.cuh"

// How the fp32 modes scale a row and cut its elements into half-precision pieces.
namespace tcmm {

TCMM_DEVICE int exponent_of(float magnitude) { return (__float_as_int(magnitude) >> 23) - 127; }

template <Math kMath>
struct Pieces;

template <>
struct Pieces<Math::Bf16x6> {
  using Piece = __nv_bfloat16;
  static constexpr int kCount = 3;
  static constexpr float kMinorScale = 1;

  /// The exponent that a row's largest element is scaled to. It is as high as it can be while a sum
  /// of 2^29 products stays finite, which keeps small elements far from underflow.
  static constexpr int kTopExponent = 48;

  /// A scaled element below this is "tiny": its pieces, or their products, may underflow enough to
  /// matter.
  static constexpr float kTiny = 0x1p-50f;

  /// The error that one tiny element can cause, per unit of the element that it multiplies. It is
  /// multiplied by 2^24, so a result smaller than the bound may be off by more than its own
  /// rounding.
  static constexpr float kLossBound = 0x1p-110f;

  /// From this shift on, even the last bit of a subnormal lands in a piece. If both rows have it,
  /// what their products lose to underflow is less than fp32 would lose.
  static constexpr int kLosslessShift = 16;
};

template <>
struct Pieces<Math::Fp16x3> {
  using Piece = __half;
  static constexpr int kCount = 2;
  static constexpr float kMinorScale = 2048;  ///< Keeps the second piece out of the subnormals
  static constexpr int kTopExponent = 14;
  static constexpr float kTiny = 0x1p-14f;

  /// Rounding the second piece loses 2^-36, and leaving out the product of the second pieces loses
  /// as much again.
  static constexpr float kLossBound = 0x1p-11f;
  static constexpr int kLosslessShift = INT_MAX;
};

template <>
struct Pieces<Math::ScaledFp16> {
  using Piece = __half;
  static constexpr int kCount = 1;
  static constexpr int kTopExponent = 14;
  static constexpr float kTiny = 0x1p-14f;
  static constexpr float kLarge = 32;  ///< See kernels/repack/judge.cuh
};

/// Cuts two scaled elements. Each piece is what the pieces before it left over, rounded.
template <Math kMath>
TCMM_DEVICE void cut_pair(float first, float second, uint32_t (&pairs)[Pieces<kMath>::kCount]) {
  using Mode = Pieces<kMath>;
  using Piece = typename Mode::Piece;
#pragma unroll
  for (uint32_t& pair : pairs) {
    pair = pack<Piece>(first, second);
    if constexpr (Mode::kCount > 1) {
      const auto* pieces = reinterpret_cast<const Piece*>(&pair);
      first = (first - static_cast<float>(pieces[0])) * Mode::kMinorScale;
      second = (second - static_cast<float>(pieces[1])) * Mode::kMinorScale;
    }
  }
}

/// What a scaled element adds to RowRange::total.
template <Math kMath>
TCMM_DEVICE float share_of_total(float scaled) {
  if constexpr (kMath == Math::ScaledFp16) {
    return fabsf(scaled) >= Pieces<kMath>::kLarge ? 1 : 0;
  } else {
    return fabsf(scaled);
  }
}

/// A row whose largest magnitude is `largest` is multiplied by 2 to this power.
template <Math kMath>
TCMM_DEVICE int shift_for(float largest) {
  return min(Pieces<kMath>::kTopExponent - exponent_of(largest), 126);
}

/// The unit in which RowRange::total counts scaled magnitudes.
template <Math kMath>
constexpr float kUnitOfTotal = int64_t{1} << (Pieces<kMath>::kTopExponent - 14);

}  // namespace tcmm
