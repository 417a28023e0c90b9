#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "core/portable.h"

namespace tcmm {

enum class Dtype : uint8_t { F16, BF16, F32, F64, I8, U8, I16, I32, I64, C64, C128 };

constexpr std::array<std::string_view, 11> kDtypeNames{
    "float16", "bfloat16", "float32", "float64",   "int8",      "uint8",
    "int16",   "int32",    "int64",   "complex64", "complex128"};

constexpr std::string_view name_of(Dtype dtype) { return kDtypeNames[static_cast<size_t>(dtype)]; }

TCMM_HOST_DEVICE constexpr int size_of(Dtype dtype) {
  switch (dtype) {
    case Dtype::I8:
    case Dtype::U8: return 1;
    case Dtype::F16:
    case Dtype::BF16:
    case Dtype::I16: return 2;
    case Dtype::F32:
    case Dtype::I32: return 4;
    case Dtype::C128: return 16;
    default: return 8;
  }
}

TCMM_HOST_DEVICE constexpr bool is_half(Dtype dtype) { return dtype <= Dtype::BF16; }

constexpr bool is_integer(Dtype dtype) { return dtype >= Dtype::I8 && dtype <= Dtype::I64; }

constexpr bool is_complex(Dtype dtype) { return dtype >= Dtype::C64; }

/// The dtype in which products of `input` are summed and the epilogue is applied.
constexpr Dtype accumulator_of(Dtype input) {
  if (is_half(input)) return Dtype::F32;
  return is_integer(input) && input != Dtype::I64 ? Dtype::I32 : input;
}

}  // namespace tcmm
