#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <cuda/std/complex>
#include <cuda/std/utility>
#include <type_traits>
#include <utility>

#include "core/dtype.h"
#include "core/epilogue.h"
#include "plan/math.h"

#define TCMM_DEVICE __device__ __forceinline__

namespace tcmm {

constexpr int kWarpSize = 32;
constexpr unsigned kAllLanes = 0xffffffff;

/// The C++ type of an accumulator. Integers are unsigned, so that overflow wraps by definition.
template <Dtype kDtype>
struct AccumType;

// clang-format off
template <> struct AccumType<Dtype::F32> { using Type = float; };
template <> struct AccumType<Dtype::F64> { using Type = double; };
template <> struct AccumType<Dtype::I32> { using Type = uint32_t; };
template <> struct AccumType<Dtype::I64> { using Type = uint64_t; };
template <> struct AccumType<Dtype::C64> { using Type = cuda::std::complex<float>; };
template <> struct AccumType<Dtype::C128> { using Type = cuda::std::complex<double>; };
// clang-format on

template <Math kMath>
using AccumOf = typename AccumType<facts_of(kMath).accumulator()>::Type;

TCMM_DEVICE int lane_index() { return static_cast<int>(threadIdx.x % kWarpSize); }

/// The same, but the compiler cannot hoist what follows from it out of a loop, where it would take
/// up registers.
TCMM_DEVICE int lane_index_here() {
  int lane;
  asm volatile("mov.u32 %0, %%laneid;" : "=r"(lane));
  __builtin_assume(lane >= 0 && lane < kWarpSize);
  return lane;
}

/// The shuffle tells the compiler that the value is the same across the warp.
TCMM_DEVICE int warp_index() {
  return __shfl_sync(kAllLanes, static_cast<int>(threadIdx.x / kWarpSize), 0);
}

/// Joins the values of each `kLanes` neighbouring lanes, and gives all of them the result.
template <int kLanes = kWarpSize, class Join>
TCMM_DEVICE float join_over_lanes(float value, Join join) {
#pragma unroll
  for (int distance = kLanes / 2; distance > 0; distance /= 2)
    value = join(value, __shfl_xor_sync(kAllLanes, value, distance));
  return value;
}

template <int kLanes = kWarpSize>
TCMM_DEVICE float sum_over_lanes(float value) {
  return join_over_lanes<kLanes>(value, [](float a, float b) { return a + b; });
}

template <int kLanes = kWarpSize>
TCMM_DEVICE float max_over_lanes(float value) {
  return join_over_lanes<kLanes>(value, [](float a, float b) { return fmaxf(a, b); });
}

/// Calls `visit(T{})` with the C++ type of `dtype`, which must be a dtype that accumulates in
/// `Accum`.
template <class Accum, class Visitor>
TCMM_DEVICE void visit_element_type(Dtype dtype, Visitor visit) {
  if constexpr (std::is_same_v<Accum, float>) {
    if (dtype == Dtype::F16) return visit(__half{});
    if (dtype == Dtype::BF16) return visit(__nv_bfloat16{});
  } else if constexpr (std::is_same_v<Accum, uint32_t>) {
    if (dtype == Dtype::I8) return visit(int8_t{});
    if (dtype == Dtype::U8) return visit(uint8_t{});
    if (dtype == Dtype::I16) return visit(int16_t{});
  }
  visit(Accum{});
}

/// Calls `visit` with `index` as a compile-time constant, so that a loop that is not unrolled can
/// still index an array in registers.
template <int kCount, class Visitor>
TCMM_DEVICE void visit_index(int index, Visitor visit) {
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    ((index == kIndex ? visit(std::integral_constant<int, kIndex>{}) : void()), ...);
  }(std::make_integer_sequence<int, kCount>{});
}

/// The same for the low `kBits` bits of `index`, by a tree of branches. `kPossible` has a bit for
/// each value that they may have.
template <int kBits, uint32_t kPossible = ~0u, int kKnown = 0, class Visitor>
TCMM_DEVICE void visit_bits(int index, Visitor visit) {
  if constexpr (kBits == 0) {
    visit(std::integral_constant<int, kKnown>{});
  } else {
    constexpr int kBit = 1 << (kBits - 1);
    constexpr uint32_t kHalf = (1u << kBit) - 1;
    constexpr bool kMayBeClear = (kPossible >> kKnown & kHalf) != 0;
    constexpr bool kMayBeSet = (kPossible >> (kKnown | kBit) & kHalf) != 0;
    if constexpr (kMayBeSet) {
      if (!kMayBeClear || (index >> (kBits - 1) & 1))
        return visit_bits<kBits - 1, kPossible, kKnown | kBit>(index, visit);
    }
    if constexpr (kMayBeClear) visit_bits<kBits - 1, kPossible, kKnown>(index, visit);
  }
}

template <class T>
TCMM_DEVICE T* elements(const Matrix& matrix) {
  T* pointer = static_cast<T*>(matrix.data);
  __builtin_assume(__isGlobal(pointer));
  return pointer;
}

/// `pointer += elements` in two instructions. The compiler's own form takes five for a 64-bit
/// stride.
template <class T>
TCMM_DEVICE void step_by(T*& pointer, int64_t elements) {
  asm("add.s64 %0, %0, %1;" : "+l"(pointer) : "l"(elements * int64_t{sizeof(T)}));
  __builtin_assume(__isGlobal(pointer));
}

template <class Accum>
TCMM_DEVICE Accum value_of(const Coefficient& coefficient) {
  if constexpr (std::is_integral_v<Accum>) {
    return static_cast<Accum>(coefficient.integer);
  } else if constexpr (std::is_same_v<Accum, float>) {
    return coefficient.narrow;
  } else if constexpr (std::is_same_v<Accum, double>) {
    return coefficient.real;
  } else {
    return Accum(coefficient.real, coefficient.imag);
  }
}

/// A multiplication that the compiler may not fuse with the next addition, so that every kernel
/// rounds the epilogue the same way.
template <class Accum>
TCMM_DEVICE Accum multiply(Accum a, Accum b) {
  if constexpr (std::is_same_v<Accum, float>) {
    return __fmul_rn(a, b);
  } else if constexpr (std::is_same_v<Accum, double>) {
    return __dmul_rn(a, b);
  } else {
    return a * b;
  }
}

template <class Accum>
TCMM_DEVICE Accum multiply_add(Accum a, Accum b, Accum c) {
  if constexpr (std::is_floating_point_v<Accum>) {
    return fma(a, b, c);
  } else {
    return a * b + c;
  }
}

/// Four multiply-adds, as in cuBLAS. The library's operator also tries to recover infinities.
template <class Real>
TCMM_DEVICE cuda::std::complex<Real> multiply_add(cuda::std::complex<Real> a,
                                                  cuda::std::complex<Real> b,
                                                  cuda::std::complex<Real> c) {
  return {fma(-a.imag(), b.imag(), fma(a.real(), b.real(), c.real())),
          fma(a.imag(), b.real(), fma(a.real(), b.imag(), c.imag()))};
}

/// Rounds two values to `Half` and packs them, the first into the low bits.
template <class Half>
TCMM_DEVICE uint32_t pack(float first, float second) {
  if constexpr (std::is_same_v<Half, __half>) {
    const __half2 pair = __floats2half2_rn(first, second);
    return reinterpret_cast<const uint32_t&>(pair);
  } else {
    const __nv_bfloat162 pair = __floats2bfloat162_rn(first, second);
    return reinterpret_cast<const uint32_t&>(pair);
  }
}

/// The same for a dtype that is known only at run time, without the cost of a branch.
TCMM_DEVICE uint32_t pack(bool bfloat, float first, float second) {
  uint32_t pair;
  asm("{ .reg .pred p; setp.ne.b32 p, %3, 0;\n"
      "cvt.rn.f16x2.f32 %0, %2, %1; @p cvt.rn.bf16x2.f32 %0, %2, %1; }"
      : "=&r"(pair)
      : "f"(first), "f"(second), "r"(int{bfloat}));
  return pair;
}

/// The inverse of `pack`.
TCMM_DEVICE float2 unpack(bool bfloat, uint32_t pair) {
  float2 values;
  asm("{ .reg .pred p; .reg .b16 low, high; setp.ne.b32 p, %3, 0; mov.b32 {low, high}, %2;\n"
      "cvt.f32.f16 %0, low; cvt.f32.f16 %1, high;\n"
      "@p shl.b32 %0, %2, 16; @p and.b32 %1, %2, 0xffff0000; }"
      : "=&f"(values.x), "=&f"(values.y)
      : "r"(pair), "r"(int{bfloat}));
  return values;
}

/// 2^exponent, for exponents from -126 to 127.
TCMM_DEVICE float power_of_two(int exponent) { return __int_as_float((exponent + 127) << 23); }

}  // namespace tcmm
