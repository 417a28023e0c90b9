#pragma once

#include <cstdint>
#include <string_view>

#include "core/matrix.h"

namespace tcmm {

/// How the bytes of a Dtype::Code8 operand are read.
enum class Code : uint8_t { E4M3, E5M2, Int8 };

/// The side of a block that shares a scale, and the length of an 8-bit K tile.
constexpr int kScaleBlockBits = 7;
constexpr int kScaleBlock = 1 << kScaleBlockBits;

/// Turns an operand's codes into values. The operand is seen as rows by K.
struct Scale {
  Matrix factors;    ///< float32, with a column for each span of K. A stride of 0 shares one
  int row_bits = 0;  ///< Each 2^row_bits rows of the operand share a row of `factors`
  Code code = Code::E4M3;
};

/// Where a kernel must apply the scales.
enum class Scaling : uint8_t {
  None,
  AfterSum,  ///< They are the same all along K
  Blocks,    ///< To each span, and B has one for each block of columns
  Lines,     ///< To each span, and B has one for each column
};

constexpr std::string_view name_of(Scaling scaling) {
  switch (scaling) {
    case Scaling::None: return "none";
    case Scaling::AfterSum: return "after_sum";
    case Scaling::Blocks: return "blocks";
    case Scaling::Lines: return "lines";
  }
  return {};
}

/// Tensor cores keep about 13 bits of an fp8 sum. So they sum only a span of K at a time, which
/// CUDA cores then add to a float32 total. The field calls this promotion.
enum class Span : uint8_t {
  KTile,
  Whole,       ///< Fast accumulation
  WholeInt32,  ///< Exact, for int8
};

constexpr std::string_view name_of(Span span) {
  switch (span) {
    case Span::KTile: return "k_tile";
    case Span::Whole: return "whole";
    case Span::WholeInt32: return "whole_int32";
  }
  return {};
}

/// All that a kernel needs to know about a scaled product, besides its codes.
struct Scales {
  Scale a;
  Scale b;
  Scale up;  ///< Of a gated product
  Scaling scaling = Scaling::None;
  bool b_varies = true;  ///< B has more than one scale
  int span_bits = 0;     ///< A span is 2^span_bits K tiles
};

}  // namespace tcmm
