#pragma once

#include "core/enumerators.h"
#include "core/packed.h"
#include "device/numeric.cuh"

// Turns packed codes into half precision, two at a time. Only the multiplication by the scale
// rounds.
namespace tcmm {

template <WeightFormat kFormat, bool kBfloat>
class Decoder {
 public:
  /// The words that a thread holds for each 16 k.
  static constexpr int kWordsPerStep = bits_of(kFormat) / 4;

  /// Each has the thread's first row in its low half.
  TCMM_DEVICE Decoder(uint32_t scales, uint32_t zeros) : scales_(as_pair(scales)) {
    if constexpr (kFormat == WeightFormat::Fp8) {
      offsets_[0] = as_pair(zeros);
    } else if constexpr (kBfloat) {
      offsets_[0] = offsets_[1] = __hmul2_rn(as_pair(zeros), __hneg2(power(-kShortfall)));
      scales_ = __hmul2_rn(scales_, power(kShortfall));
    } else {
      offsets_[0] = __hsub2(__hneg2(power(10)), as_pair(zeros));
      offsets_[1] = __hsub2(__hneg2(power(10 - kSecondBit)), as_pair(zeros));
    }
  }

  /// Gives wgmma's fragment of 16 k: the first row, the second, and the same 8 further on.
  TCMM_DEVICE void decode(const uint32_t* words, uint32_t* fragment) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const Pair values = __hmul2_rn(unscaled(words[i * kBits / 16], i * kBits % 16, i % 2),
                                     of_row(scales_, i % 2));
      fragment[i] = reinterpret_cast<const uint32_t&>(values);
    }
  }

 private:
  using Pair = std::conditional_t<kBfloat, __nv_bfloat162, __half2>;

  static constexpr int kBits = bits_of(kFormat);
  static constexpr int kMantissaBits = kBfloat ? 7 : 10;
  static constexpr int kBias = kBfloat ? 127 : 15;
  /// Where the second row's code lies in a byte.
  static constexpr int kSecondBit = kBits % 8;
  /// Undoing 2^-133 needs 2^133, but bfloat16 stops at 2^127. The scale takes the other 2^6.
  static constexpr int kShortfall = 6;

  static TCMM_DEVICE Pair as_pair(uint32_t bits) { return reinterpret_cast<const Pair&>(bits); }
  static constexpr uint32_t bits_of_power(int exponent) {
    return 0x00010001U * (exponent + kBias) << kMantissaBits;
  }
  static TCMM_DEVICE Pair power(int exponent) { return as_pair(bits_of_power(exponent)); }
  static TCMM_DEVICE Pair of_row(Pair both, int row) {
    return row == 0 ? Pair(both.x, both.x) : Pair(both.y, both.y);
  }

  static TCMM_DEVICE Pair multiply_add(Pair a, Pair b, Pair c) {
#if __CUDA_ARCH__ < 800
    // Turing has no bfloat16 arithmetic. Every sum here is exact, so float gives the same bits.
    if constexpr (kBfloat)
      return Pair(fmaf(a.x, b.x, c.x), fmaf(a.y, b.y, c.y));
    else
#endif
      return __hfma2(a, b, c);
  }

  /// The compiler would take two instructions, since each can hold only one constant.
  static TCMM_DEVICE Pair masked_or(uint32_t bits, uint32_t mask, uint32_t others) {
    asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(bits) : "r"(mask), "r"(others));
    return as_pair(bits);
  }

  /// The codes less their zero, exactly. Each half of `word` has one, from bit `first`.
  TCMM_DEVICE Pair unscaled(uint32_t word, int first, int row) const {
    if constexpr (kFormat == WeightFormat::Fp8) {
      // With its bits in place, a code lacks only the difference between the exponents' biases.
      constexpr int kShift = kMantissaBits - 3;
      const Pair small = masked_or(first == 0 ? word << kShift : word >> (first - kShift),
                                   0x007f007f << kShift, word << (8 - first) & 0x80008000);
      return multiply_add(small, power(kBias - 7), of_row(offsets_[0], row));
    } else {
      // An integer in the low bits of a mantissa needs no conversion. In bfloat16 it reads as a
      // subnormal, code x 2^-133. In float16, ORed with 1024, it reads as 1024 + code.
      const int bit = first % 8;
      const uint32_t mask = 0x00010001U * ((1 << kBits) - 1) << bit;
      const uint32_t bytes = word >> (first - bit);
      const Pair code = kBfloat ? as_pair(bytes & mask) : masked_or(bytes, mask, bits_of_power(10));
      return multiply_add(code, power((kBfloat ? kBias : 0) - bit), of_row(offsets_[row], row));
    }
  }

  Pair scales_;
  Pair offsets_[2];  ///< For each row's codes
};

/// Calls `visit(format, is_bfloat)` with both as compile-time constants.
template <class Visitor>
TCMM_DEVICE void visit_weight_format(WeightFormat format, bool bfloat, Visitor visit) {
  const auto with = [&]<WeightFormat kFormat>() __attribute__((always_inline)) {
    constexpr std::integral_constant<WeightFormat, kFormat> kFixed;
    bfloat ? visit(kFixed, std::true_type{}) : visit(kFixed, std::false_type{});
  };
  static_assert(kEnumeratorCount<WeightFormat> == 4, "give each format its case");
  if (format == WeightFormat::Int4) return with.template operator()<WeightFormat::Int4>();
  if (format == WeightFormat::Int8) return with.template operator()<WeightFormat::Int8>();
  with.template operator()<WeightFormat::Fp8>();
}

}  // namespace tcmm
