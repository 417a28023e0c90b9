#pragma once

#include <cstdint>

#include "core/dtype.h"
#include "core/options.h"

namespace tcmm {

/// How a kernel multiplies and accumulates.
enum class Math : uint8_t {
  Half,        ///< fp16 or bf16 on tensor cores
  Tf32,        ///< fp32 rounded to 11 bits, on tensor cores
  ScaledFp16,  ///< The same 11 bits, as fp16: see steps/scaled_fp16.h
  Bf16x6,      ///< fp32 cut into three bf16 pieces, as six tensor-core products
  Fp16x3,      ///< fp32 cut into two fp16 pieces, as three tensor-core products
  Fp8,         ///< 8-bit codes, summed in spans: see core/scales.h. Half precision is cast first
  Fp8Fast,     ///< fp8 codes, in one span
  Decoding,    ///< Half precision by a packed weight, which is decoded in registers
  Limbs32,     ///< Integers of up to 32 bits, as tensor-core products of their bytes (limbs)
  Limbs64,     ///< The same for int64
  FmaF32,      ///< Multiply-adds on CUDA cores, as are the next five
  FmaF64,
  FmaC64,
  FmaC128,
  MadI32,
  MadI64,
  FmaF32Only,  ///< FmaF32 in a kernel that cannot widen half precision as it loads
  Library,     ///< Whatever cuBLAS does
};

/// For a given task, configurations that run on the same units give the same bits, unless they
/// split K.
enum class Units : uint8_t { CudaCores, TensorCores, Library };

/// How a copy rewrites an operand. A plane is a matrix that holds one piece or limb of each
/// element.
enum class CopyKind : uint8_t {
  None,
  Realign,     ///< Keeps the layout, and starts each line on a 16-byte boundary
  Gather,      ///< From any strides to K-major
  Limbs,       ///< Integers to K-major planes of bytes
  Bf16Pieces,  ///< fp32 to three K-major planes of bf16
  Fp16Pieces,  ///< fp32 to two K-major planes of fp16
  ScaledFp16,  ///< fp32 to one K-major plane of fp16
  Fp8,         ///< Half precision to K-major e4m3 with scales: see steps/casts.h
  RealForm,    ///< complex64 to the K-major real matrix that stands for it: see steps/real_form.h
};

/// All that the planner knows about a Math.
struct MathFacts {
  Units units;
  DtypeSet dtypes;                        ///< The inputs that it takes
  Precision precision = Precision::Ieee;  ///< Any other mode runs only if the call permits it
  bool k_major_only = false;              ///< wgmma can transpose only 16-bit operands
  CopyKind cut = CopyKind::None;          ///< The copy that makes its planes
  int pieces = 1;                         ///< If above 1, the result is repaired
  int64_t shortest_k = 0;                 ///< Below this K it runs only when it is forced

  constexpr Dtype accumulator() const { return accumulator_of(dtypes.first()); }
  constexpr int planes(Dtype dtype) const {
    return cut == CopyKind::Limbs ? size_of(dtype) : pieces;
  }
  constexpr bool scales_rows() const { return pieces > 1 || cut == CopyKind::ScaledFp16; }
  constexpr bool casts(Dtype dtype) const { return cut == CopyKind::Fp8 && is_half(dtype); }
  constexpr bool always_cuts(Dtype dtype) const {
    return planes(dtype) > 1 || scales_rows() || casts(dtype);
  }
};

constexpr MathFacts facts_of(Math math) {
  using enum Dtype;
  using enum Units;
  // With a shorter K, the copies' padding and the repair cost more than tensor cores gain.
  constexpr int64_t kShortestForPieces = 128;
  switch (math) {
    case Math::Half: return {TensorCores, {F16, BF16}};
    case Math::Tf32:
      return {.units = TensorCores,
              .dtypes = {F32},
              .precision = Precision::Tf32,
              .k_major_only = true};
    case Math::ScaledFp16:
      return {.units = TensorCores,
              .dtypes = {F32},
              .precision = Precision::Tf32,
              .k_major_only = true,
              .cut = CopyKind::ScaledFp16,
              .shortest_k = kShortestForPieces};
    case Math::Bf16x6:
      return {.units = TensorCores,
              .dtypes = {F32},
              .precision = Precision::Bf16x6,
              .k_major_only = true,
              .cut = CopyKind::Bf16Pieces,
              .pieces = 3,
              .shortest_k = kShortestForPieces};
    case Math::Fp16x3:
      return {.units = TensorCores,
              .dtypes = {F32},
              .precision = Precision::Fp16x3,
              .k_major_only = true,
              .cut = CopyKind::Fp16Pieces,
              .pieces = 2,
              .shortest_k = kShortestForPieces};
    case Math::Fp8:
      return {.units = TensorCores,
              .dtypes = {F16, BF16, Code8},
              .precision = Precision::Fp8,
              .k_major_only = true,
              .cut = CopyKind::Fp8};
    case Math::Fp8Fast:
      return {.units = TensorCores,
              .dtypes = {Code8},
              .precision = Precision::Fp8,
              .k_major_only = true};
    case Math::Decoding: return {.units = TensorCores, .dtypes = {F16, BF16}, .k_major_only = true};
    case Math::Limbs32:
      return {.units = TensorCores,
              .dtypes = {I8, U8, I16, I32},
              .k_major_only = true,
              .cut = CopyKind::Limbs};
    case Math::Limbs64:
      return {.units = TensorCores, .dtypes = {I64}, .k_major_only = true, .cut = CopyKind::Limbs};
    case Math::FmaF32: return {CudaCores, {F16, BF16, F32}};
    case Math::FmaF32Only: return {CudaCores, {F32}};
    case Math::FmaF64: return {CudaCores, {F64}};
    case Math::FmaC64: return {CudaCores, {C64}};
    case Math::FmaC128: return {CudaCores, {C128}};
    case Math::MadI32: return {CudaCores, {I8, U8, I16, I32}};
    case Math::MadI64: return {CudaCores, {I64}};
    case Math::Library: return {Library, {F16, BF16, F32, F64, C64, C128}};
  }
  __builtin_unreachable();
}

}  // namespace tcmm
