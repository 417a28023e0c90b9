#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "core/enumerators.h"
#include "core/portable.h"

namespace tcmm {

/// Code8 is a byte that only a Scale can turn into a value: see core/scales.h.
enum class Dtype : uint8_t { F16, BF16, F32, F64, I8, U8, I16, I32, I64, C64, C128, Code8 };

struct DtypeFacts {
  enum Kind : uint8_t { kFloat, kInteger, kComplex };

  /// Not a string_view: in device code, nvcc silently drops any path that would call strlen.
  const char* name = "";
  int bits = 0;
  Kind kind = kFloat;
  Dtype accumulator =
      Dtype::F32;  ///< The dtype of the accumulators and of the epilogue's arithmetic
};

TCMM_HOST_DEVICE constexpr DtypeFacts facts_of(Dtype dtype) {
  using enum Dtype;
  using enum DtypeFacts::Kind;
  // clang-format off
  switch (dtype) {
    case F16:  return {"float16",     16, kFloat,   F32};
    case BF16: return {"bfloat16",    16, kFloat,   F32};
    case F32:  return {"float32",     32, kFloat,   F32};
    case F64:  return {"float64",     64, kFloat,   F64};
    case I8:   return {"int8",         8, kInteger, I32};
    case U8:   return {"uint8",        8, kInteger, I32};
    case I16:  return {"int16",       16, kInteger, I32};
    case I32:  return {"int32",       32, kInteger, I32};
    case I64:  return {"int64",       64, kInteger, I64};
    case C64:  return {"complex64",   64, kComplex, C64};
    case C128: return {"complex128", 128, kComplex, C128};
    case Code8: return {"code8",       8, kFloat,   F32};
  }
  // clang-format on
  return {};
}

constexpr std::string_view name_of(Dtype dtype) { return facts_of(dtype).name; }

/// In bytes. It does not use `facts_of`, because kernels call it at run time and nvcc would emit a
/// branch for each dtype.
TCMM_HOST_DEVICE constexpr int size_of(Dtype dtype) {
  switch (dtype) {
    case Dtype::I8:
    case Dtype::U8:
    case Dtype::Code8: return 1;
    case Dtype::F16:
    case Dtype::BF16:
    case Dtype::I16: return 2;
    case Dtype::F32:
    case Dtype::I32: return 4;
    case Dtype::C128: return 16;
    case Dtype::F64:
    case Dtype::I64:
    case Dtype::C64: break;
  }
  return 8;
}

static_assert(std::ranges::all_of(kEnumerators<Dtype>, [](Dtype dtype) {
  return 8 * size_of(dtype) == facts_of(dtype).bits;
}));

constexpr Dtype accumulator_of(Dtype input) { return facts_of(input).accumulator; }

constexpr bool is_half(Dtype dtype) {
  return facts_of(dtype).kind == DtypeFacts::kFloat && facts_of(dtype).bits == 16;
}

constexpr bool is_integer(Dtype dtype) { return facts_of(dtype).kind == DtypeFacts::kInteger; }

constexpr bool is_complex(Dtype dtype) { return facts_of(dtype).kind == DtypeFacts::kComplex; }

class DtypeSet {
 public:
  constexpr DtypeSet(std::initializer_list<Dtype> dtypes) {
    for (const Dtype dtype : dtypes) bits_ |= 1U << static_cast<int>(dtype);
  }

  constexpr bool contains(Dtype dtype) const { return (bits_ >> static_cast<int>(dtype) & 1) != 0; }
  constexpr Dtype first() const { return static_cast<Dtype>(std::countr_zero(bits_)); }

 private:
  uint32_t bits_ = 0;
};

}  // namespace tcmm
