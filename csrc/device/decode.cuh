#pragma once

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
  TCMM_DEVICE Decoder(uint32_t scales, uint32_t zeros)
      : scales_(as_pair(scales)), offsets_(offsets_of(as_pair(zeros))) {}

  /// Gives wgmma's fragment of 16 k: the first row, the second, and the same 8 further on.
  TCMM_DEVICE void decode(const uint32_t* words, uint32_t* fragment) const {
    constexpr int kBits = bits_of(kFormat);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const auto of_row = [&](Pair both) {
        return i % 2 == 0 ? Pair(both.x, both.x) : Pair(both.y, both.y);
      };
      const Pair values = __hmul2_rn(unscaled(words[i * kBits / 16], i * kBits % 16, of_row(offsets_)), of_row(scales_));
      fragment[i] = reinterpret_cast<const uint32_t&>(values);
    }
  }

 private:
  using Pair = std::conditional_t<kBfloat, __nv_bfloat162, __half2>;

  /// 128 or 1024, whose last bit counts 1. A code that is ORed into it is added to it.
  static constexpr uint32_t kUnit = kBfloat ? 0x43004300 : 0x64006400;

  static TCMM_DEVICE Pair as_pair(uint32_t bits) { return reinterpret_cast<const Pair&>(bits); }

  /// The compiler would take two instructions, since each can hold only one constant.
  static TCMM_DEVICE Pair masked_or(uint32_t bits, uint32_t mask, uint32_t others) {
    asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(bits) : "r"(mask), "r"(others));
    return as_pair(bits);
  }

  static TCMM_DEVICE Pair masked_xor(uint32_t bits, uint32_t mask, uint32_t others) {
    asm("lop3.b32 %0, %0, %1, %2, 0x6a;" : "+r"(bits) : "r"(mask), "r"(others));
    return as_pair(bits);
  }

  static TCMM_DEVICE Pair offsets_of(Pair zeros) {
    if constexpr (kFormat == WeightFormat::Fp8) return zeros;
    if constexpr (kFormat == WeightFormat::Int8 && kBfloat) return __hsub2(zeros, as_pair(kUnit));
    return __hadd2(zeros, as_pair(kUnit));
  }

  /// Each half of `word` has a code from bit `first`.
  static TCMM_DEVICE Pair unscaled(uint32_t word, int first, Pair offset) {
    [[maybe_unused]] const uint32_t codes = word >> first;
    if constexpr (kFormat == WeightFormat::Fp8) {
      // With its bits in place, a code lacks only the difference between the exponents' biases.
      constexpr int kShift = kBfloat ? 4 : 7;
      constexpr uint32_t kRebias = kBfloat ? 0x7b807b80 : 0x5c005c00;
      const Pair small = masked_or(first == 0 ? word << kShift : word >> (first - kShift),
 0x007f007f << kShift, word << (8 - first) & 0x80008000);
      return __hfma2(small, as_pair(kRebias), offset);
    } else if constexpr (kFormat == WeightFormat::Int8 && kBfloat) {
      // bfloat16 has room for only 7 bits. The eighth picks 128 or 256, which leaves code - 128.
      const Pair low = masked_or(codes, 0x007f007f, kUnit);
      return __hsub2(__hsub2(low, masked_xor(codes, 0x00800080, kUnit | 0x00800080)), offset);
    } else {
      return __hsub2(masked_or(codes, kFormat == WeightFormat::Int4 ? 0x000f000f : 0x00ff00ff, kUnit), offset);
    }
  }

  Pair scales_;
  Pair offsets_;
};

/// Calls `visit(format, is_bfloat)` with both as compile-time constants.
template <class Visitor>
TCMM_DEVICE void visit_weight_format(WeightFormat format, bool bfloat, Visitor visit) {
  const auto with = [&]<WeightFormat kFormat>() __attribute__((always_inline)) {
    constexpr std::integral_constant<WeightFormat, kFormat> kFixed;
    bfloat ? visit(kFixed, std::true_type{}) : visit(kFixed, std::false_type{});
  };
  if (format == WeightFormat::Int4) return with.template operator()<WeightFormat::Int4>();
  if (format == WeightFormat::Int8) return with.template operator()<WeightFormat::Int8>();
  with.template operator()<WeightFormat::Fp8>();
}

}  // namespace tcmm
