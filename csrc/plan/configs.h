#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "core/options.h"
#include "plan/math.h"

// The one table of compiled kernels. Each family instantiates its own configurations, the planner
// ranks them, and the tests derive their edge shapes from them.
namespace tcmm {

/// How operands reach a kernel, which decides the layouts that it reads without a copy.
enum class Load : uint8_t {
  Tma,         ///< Lines on 16-byte boundaries, by TMA
  Aligned,     ///< Lines on 16-byte boundaries, by cp.async
  Realigning,  ///< Contiguous lines at any address, which the kernel shifts into place
  Strided,     ///< Any strides, through registers
  Async,       ///< Any strides: by TMA if lines are on 16-byte boundaries, and else by cp.async
  Slabs,       ///< Many whole matrices, copied as one run of bytes
  OneStaged,   ///< Any strides: the larger operand to registers, and the other to shared memory
  BothStaged,  ///< Any strides, to shared memory
  Fragments,   ///< Any strides, straight to the registers of a tensor-core instruction
  Packed,      ///< A by TMA, and B as core/packed.h lays it out
  ByLibrary,
};

/// How much of the epilogue a kernel can apply in registers.
/// plan/store_path.h decides whether a given call does so.
enum class Store : uint8_t {
  General,       ///< None of it: everything goes through the families' shared epilogue
  Linear,        ///< alpha, a bias and one M x N matrix to add, into any float
  Activating,    ///< alpha, a bias and an activation, into half precision
  Gating,        ///< Also a gate: half of the tile's columns come from the `up` operand
  Transposing,   ///< As Linear, from the accumulators of a configuration that swaps its operands
  Sloping,       ///< Only an activation's or a gate's backward pass: see core/slope.h
  Exponential,   ///< Only a bias and core/exponentials.h
  Fitted,        ///< Only a bias, from a swapped tile whose height is fitted to its group
  FittedGating,  ///< Only a gate, from such a tile
  Paired,        ///< Only a bias and an activation, into half precision, for a packed weight
};

/// How output tiles are assigned to blocks and threads.
enum class KernelSchedule : uint8_t {
  PerBlock,     ///< A block for each tile
  Cooperative,  ///< Persistent blocks, whose warpgroups share each tile
  PingPong,     ///< Persistent blocks, whose two warpgroups alternate tiles to hide the epilogue
  PerThread,    ///< A thread for each tile
  Unknown,      ///< cuBLAS's own
};

struct Tile {
  int m = 0;
  int n = 0;
  int k = 0;
};

struct Config {
  std::string_view name;  ///< Fixed once released, since programs may force it
  Family family;
  Math math;
  Load load;
  Store store;
  KernelSchedule schedule;
  Tile tile;
  Tile subtile;          ///< The share of a thread (tiled, tiny), warp (wmma) or warpgroup (wgmma)
  int blocks_per_sm;     ///< The most blocks per SM that its register use allows
  bool grouped = false;  ///< It runs only grouped products, for which see plan/grouped

  constexpr MathFacts facts() const { return facts_of(math); }
  constexpr bool serves(Dtype dtype) const { return facts().dtypes.contains(dtype); }
  constexpr int subtiles() const { return (tile.m / subtile.m) * (tile.n / subtile.n); }
  constexpr bool gates() const { return store == Store::Gating || store == Store::FittedGating; }
  constexpr int output_columns() const { return gates() ? tile.n / 2 : tile.n; }

  /// wgmma takes 64 rows of its first operand, but any multiple of 8 of its second. With A as the
  /// second, the planner can pick a tile height that wastes no rows and fills the last wave.
  constexpr bool has_fitted_height() const { return store == Store::Transposing || fits_groups(); }
  constexpr bool swaps() const { return has_fitted_height() || load == Load::Packed; }
  constexpr bool fits_groups() const {
    return store == Store::Fitted || store == Store::FittedGating;
  }

  /// Whether it feeds halves to tensor cores straight from global memory.
  constexpr bool streams_halves() const { return math == Math::Half && load == Load::Fragments; }

  /// Whether it can read B from JoinedWeights. These tiles divide most models' widths.
  constexpr bool joins() const {
    return !grouped && math == Math::Half && load == Load::Tma && store == Store::Linear &&
           schedule == KernelSchedule::Cooperative && tile.m <= 128 && 256 % tile.n == 0;
  }

  /// Whether it can make its operands K-major in shared memory, by boxes of 64 rows.
  constexpr bool transposes() const {
    return math == Math::Tf32 && schedule == KernelSchedule::Cooperative && tile.n % 64 == 0;
  }
  constexpr bool reads_only_k_major() const { return facts().k_major_only && !transposes(); }

  /// Whether it has the registers to sum K in short spans, and so hardly truncates a long sum.
  constexpr bool sums_in_spans() const {
    return math == Math::Tf32 && tile.m * tile.n <= 128 * 128;
  }

  /// Whether it lacks the registers to sum one span while it promotes another. It then takes only
  /// spans of one K tile, with scales that wait for the end.
  constexpr bool has_one_accumulator_set() const { return math == Math::Fp8 && tile.n > 128; }

  constexpr bool is_persistent() const {
    switch (schedule) {
      case KernelSchedule::Cooperative:
      case KernelSchedule::PingPong: return true;
      case KernelSchedule::PerBlock:
      case KernelSchedule::PerThread:
      case KernelSchedule::Unknown: return false;
    }
    __builtin_unreachable();
  }
};

constexpr auto kConfigs = [] {
  using enum Family;
  using enum Math;
  using enum Load;
  using enum Store;
  using enum KernelSchedule;
  constexpr bool kGrouped = true;
  // clang-format off
  return std::to_array<Config>({
    {"wgmma_64x32",             Wgmma, Half,       Tma,        Linear,      Cooperative, { 64,  32,  64}, { 64,  32}, 4},
    {"wgmma_64x64",             Wgmma, Half,       Tma,        Linear,      Cooperative, { 64,  64,  64}, { 64,  64}, 3},
    {"wgmma_64x96",             Wgmma, Half,       Tma,        Linear,      Cooperative, { 64,  96,  64}, { 64,  96}, 2},
    {"wgmma_64x128",            Wgmma, Half,       Tma,        Linear,      Cooperative, { 64, 128,  64}, { 64, 128}, 2},
    {"wgmma_64x192",            Wgmma, Half,       Tma,        Linear,      Cooperative, { 64, 192,  64}, { 64, 192}, 1},
    {"wgmma_128x64",            Wgmma, Half,       Tma,        Linear,      Cooperative, {128,  64,  64}, { 64,  64}, 1},
    {"wgmma_128x128",           Wgmma, Half,       Tma,        Linear,      Cooperative, {128, 128,  64}, { 64, 128}, 1},
    {"wgmma_128x160",           Wgmma, Half,       Tma,        Linear,      Cooperative, {128, 160,  64}, { 64, 160}, 1},
    {"wgmma_128x256",           Wgmma, Half,       Tma,        Linear,      Cooperative, {128, 256,  64}, { 64, 256}, 1},
    {"wgmma_192x64",            Wgmma, Half,       Tma,        Linear,      Cooperative, {192,  64,  64}, { 64,  64}, 1},
    {"wgmma_192x96",            Wgmma, Half,       Tma,        Linear,      Cooperative, {192,  96,  64}, { 64,  96}, 1},
    {"wgmma_192x128",           Wgmma, Half,       Tma,        Linear,      Cooperative, {192, 128,  64}, { 64, 128}, 1},
    {"wgmma_turns_128x128",     Wgmma, Half,       Tma,        Activating,  PingPong,    {128, 128,  64}, {128, 128}, 1},
    {"wgmma_turns_128x192",     Wgmma, Half,       Tma,        Activating,  PingPong,    {128, 192,  64}, {128, 192}, 1},
    {"wgmma_adding_128x128",    Wgmma, Half,       Tma,        Linear,      PingPong,    {128, 128,  64}, {128, 128}, 1},
    {"wgmma_swapped_256x128",   Wgmma, Half,       Tma,        Transposing, Cooperative, {256, 128,  64}, {256,  64}, 1},
    {"wgmma_gated_128x256",     Wgmma, Half,       Tma,        Gating,      Cooperative, {128, 256,  64}, { 64, 256}, 1},
    {"wgmma_gated_64x64",       Wgmma, Half,       Tma,        Gating,      Cooperative, { 64,  64,  64}, { 64,  64}, 3},
    {"wgmma_gated_64x128",      Wgmma, Half,       Tma,        Gating,      Cooperative, { 64, 128,  64}, { 64, 128}, 2},
    {"wgmma_gated_turns",       Wgmma, Half,       Tma,        Gating,      PingPong,    {128, 128,  64}, {128, 128}, 1},
    {"wgmma_unaligned_64x64",   Wgmma, Half,       Realigning, Linear,      Cooperative, { 64,  64,  64}, { 64,  64}, 2},
    {"wgmma_unaligned_128x64",  Wgmma, Half,       Realigning, Linear,      Cooperative, {128,  64,  64}, { 64,  64}, 1},
    {"wgmma_unaligned_128x128", Wgmma, Half,       Realigning, Linear,      Cooperative, {128, 128,  64}, { 64, 128}, 1},
    {"wgmma_tf32_64x32",        Wgmma, Tf32,       Tma,        Linear,      Cooperative, { 64,  32,  32}, { 64,  32}, 4},
    {"wgmma_tf32_64x64",        Wgmma, Tf32,       Tma,        Linear,      Cooperative, { 64,  64,  32}, { 64,  64}, 2},
    {"wgmma_tf32_128x64",       Wgmma, Tf32,       Tma,        Linear,      Cooperative, {128,  64,  32}, { 64,  64}, 1},
    {"wgmma_tf32_128x128",      Wgmma, Tf32,       Tma,        Linear,      Cooperative, {128, 128,  32}, { 64, 128}, 1},
    {"wgmma_tf32_128x256",      Wgmma, Tf32,       Tma,        Linear,      Cooperative, {128, 256,  32}, { 64, 256}, 1},
    {"wgmma_tf32_192x128",      Wgmma, Tf32,       Tma,        Linear,      Cooperative, {192, 128,  32}, { 64, 128}, 1},
    {"wgmma_tf32_turns",        Wgmma, Tf32,       Tma,        Linear,      PingPong,    {128, 192,  32}, {128, 192}, 1},
    {"wgmma_tf32_swapped",      Wgmma, Tf32,       Tma,        Transposing, Cooperative, {256, 128,  32}, {256,  64}, 1},
    {"wgmma_scaled_turns",      Wgmma, ScaledFp16, Tma,        Linear,      PingPong,    {128, 192,  64}, {128, 192}, 1},
    {"wgmma_bf16x6",            Wgmma, Bf16x6,     Tma,        General,     Cooperative, {128, 128,  64}, { 64, 128}, 1},
    {"wgmma_fp16x3",            Wgmma, Fp16x3,     Tma,        General,     Cooperative, {128, 128,  64}, { 64, 128}, 1},
    {"wgmma_i32_64x64",         Wgmma, Limbs32,    Tma,        General,     Cooperative, { 64,  64, 128}, { 64,  64}, 2},
    {"wgmma_i32_128x256",       Wgmma, Limbs32,    Tma,        General,     Cooperative, {128, 256, 128}, { 64, 256}, 1},
    {"wgmma_i64",               Wgmma, Limbs64,    Tma,        General,     Cooperative, {128, 128, 128}, { 64, 128}, 1},
    {"wgmma_sloping_128x128",   Wgmma, Half,       Tma,        Sloping,     PingPong,    {128, 128,  64}, {128, 128}, 1},
    {"wgmma_sloping_128x192",   Wgmma, Half,       Tma,        Sloping,     PingPong,    {128, 192,  64}, {128, 192}, 1},
    {"wgmma_exponential",       Wgmma, Half,       Tma,        Exponential, PingPong,    {128, 192,  64}, {128, 192}, 1},
    {"wgmma_fp8_64x32",         Wgmma, Fp8,        Tma,        Linear,      Cooperative, { 64,  32, 128}, { 64,  32}, 3},
    {"wgmma_fp8_64x64",         Wgmma, Fp8,        Tma,        Linear,      Cooperative, { 64,  64, 128}, { 64,  64}, 2},
    {"wgmma_fp8_128x64",        Wgmma, Fp8,        Tma,        Linear,      Cooperative, {128,  64, 128}, { 64,  64}, 1},
    {"wgmma_fp8_128x128",       Wgmma, Fp8,        Tma,        Linear,      Cooperative, {128, 128, 128}, { 64, 128}, 1},
    {"wgmma_fp8_128x160",       Wgmma, Fp8,        Tma,        Linear,      Cooperative, {128, 160, 128}, { 64, 160}, 1},
    {"wgmma_fp8_activating",    Wgmma, Fp8,        Tma,        Activating,  Cooperative, {128, 128, 128}, { 64, 128}, 1},
    {"wgmma_fp8_gated",         Wgmma, Fp8,        Tma,        Gating,      Cooperative, {128, 128, 128}, { 64, 128}, 1},
    {"wgmma_fp8_fast",          Wgmma, Fp8Fast,    Tma,        Linear,      Cooperative, {128, 256, 128}, { 64, 256}, 1},
    {"wgmma_packed_16",         Wgmma, Decoding,   Packed,     Paired,      Cooperative, { 16, 128, 128}, { 16,  64}, 2},
    {"wgmma_packed_32",         Wgmma, Decoding,   Packed,     Paired,      Cooperative, { 32, 128, 128}, { 32,  64}, 2},
    {"wgmma_packed_64",         Wgmma, Decoding,   Packed,     Paired,      Cooperative, { 64, 128, 128}, { 64,  64}, 1},
    {"wgmma_packed_96",         Wgmma, Decoding,   Packed,     Paired,      Cooperative, { 96, 128, 128}, { 96,  64}, 1},
    {"wgmma_packed_128",        Wgmma, Decoding,   Packed,     Paired,      Cooperative, {128, 128,  64}, {128,  64}, 1},
    {"wgmma_packed_192",        Wgmma, Decoding,   Packed,     Paired,      Cooperative, {192, 128,  64}, {192,  64}, 1},
    {"wgmma_packed_256",        Wgmma, Decoding,   Packed,     Paired,      Cooperative, {256, 128,  64}, {256,  64}, 1},

    {"wmma_8x128",            Wmma, Half, Realigning, General, PerBlock, {  8, 128,  64}, {  8,  32}, 3},
    {"wmma_128x8",            Wmma, Half, Realigning, General, PerBlock, {128,   8,  64}, { 32,   8}, 3},
    {"wmma_32x32",            Wmma, Half, Realigning, General, PerBlock, { 32,  32, 128}, { 16,  16}, 3},
    {"wmma_64x64",            Wmma, Half, Realigning, General, PerBlock, { 64,  64,  64}, { 32,  16}, 2},
    {"wmma_128x128",          Wmma, Half, Aligned,    General, PerBlock, {128, 128,  32}, { 64,  64}, 2},
    {"wmma_128x256",          Wmma, Half, Aligned,    General, PerBlock, {128, 256,  64}, { 64,  64}, 1},
    {"wmma_swizzled_128x128", Wmma, Half, Aligned,    Linear,  PerBlock, {128, 128,  64}, { 64,  64}, 2},
    {"wmma_swizzled_128x256", Wmma, Half, Aligned,    Linear,  PerBlock, {128, 256,  64}, { 64,  64}, 1},

    {"tiled_16x128",  Tiled, FmaF32, Strided, General, PerBlock, { 16, 128,  32}, {  4,   4}, 4},
    {"tiled_32x64",   Tiled, FmaF32, Strided, General, PerBlock, { 32,  64,  32}, {  4,   4}, 4},
    {"tiled_64x64",   Tiled, FmaF32, Strided, General, PerBlock, { 64,  64,  16}, {  8,   4}, 4},
    {"tiled_128x128", Tiled, FmaF32, Strided, General, PerBlock, {128, 128,   8}, { 16,   8}, 2},
    {"tiled_256x128", Tiled, FmaF32, Strided, General, PerBlock, {256, 128,   8}, { 16,   8}, 1},
    {"tiled_f64",     Tiled, FmaF64, Strided, General, PerBlock, { 64,  64,   8}, {  8,   4}, 2},
    {"tiled_i32",     Tiled, MadI32, Strided, General, PerBlock, { 64,  64,  16}, {  8,   4}, 4},
    {"tiled_i64",     Tiled, MadI64, Strided, General, PerBlock, { 64,  64,  16}, {  4,   4}, 1},

    {"tiled_async_32x64",  Tiled, FmaF32Only, Async, General, PerBlock, { 32,  64,  32}, {  4,   4}, 4},
    {"tiled_async_128x32", Tiled, FmaF32Only, Async, General, PerBlock, {128,  32,  32}, {  8,   4}, 3},
    {"tiled_async_64x64",  Tiled, FmaF32Only, Async, General, PerBlock, { 64,  64,  32}, {  8,   4}, 4},
    {"tiled_async_128x64", Tiled, FmaF32Only, Async, General, PerBlock, {128,  64,  32}, {  8,   8}, 4},
    {"tiled_async_64x128", Tiled, FmaF32Only, Async, General, PerBlock, { 64, 128,  32}, {  8,  16}, 4},
    {"tiled_async_128x96", Tiled, FmaF32Only, Async, General, PerBlock, {128,  96,  32}, {  8,  12}, 3},

    {"tiny_f32",         Tiny, FmaF32,  Slabs,   General, PerThread, {  4,   4,   1}, {  4,   4}, 6},
    {"tiny_f64",         Tiny, FmaF64,  Slabs,   General, PerThread, {  4,   4,   1}, {  4,   4}, 4},
    {"tiny_c64",         Tiny, FmaC64,  Slabs,   General, PerThread, {  4,   4,   1}, {  4,   4}, 4},
    {"tiny_c128",        Tiny, FmaC128, Slabs,   General, PerThread, {  4,   4,   1}, {  4,   4}, 3},
    {"tiny_direct_1",    Tiny, FmaF32,  Strided, General, PerThread, {  1,   1,   1}, {  1,   1}, 6},
    {"tiny_direct_4",    Tiny, FmaF32,  Strided, General, PerThread, {  4,   1,   1}, {  4,   1}, 4},
    {"tiny_direct_f64",  Tiny, FmaF64,  Strided, General, PerThread, {  4,   1,   1}, {  4,   1}, 3},
    {"tiny_direct_c64",  Tiny, FmaC64,  Strided, General, PerThread, {  1,   1,   1}, {  1,   1}, 4},
    {"tiny_direct_c128", Tiny, FmaC128, Strided, General, PerThread, {  1,   1,   1}, {  1,   1}, 2},

    {"stream_dot",           Stream, FmaF32, Strided,    General, PerThread, {  1,   1,   1}, {  1,   1}, 4},
    {"stream_dot_f64",       Stream, FmaF64, Strided,    General, PerThread, {  1,   1,   1}, {  1,   1}, 4},
    {"stream_narrow_1",      Stream, FmaF32, OneStaged,  General, PerThread, {  4,   1,   8}, {  4,   1}, 6},
    {"stream_narrow_4",      Stream, FmaF32, OneStaged,  General, PerThread, {  4,   4,   8}, {  4,   4}, 5},
    {"stream_narrow_8",      Stream, FmaF32, OneStaged,  General, PerThread, {  4,   8,   8}, {  4,   8}, 4},
    {"stream_narrow_1_f64",  Stream, FmaF64, OneStaged,  General, PerThread, {  4,   1,   4}, {  4,   1}, 6},
    {"stream_narrow_8_f64",  Stream, FmaF64, OneStaged,  General, PerThread, {  4,   8,   4}, {  4,   8}, 3},
    {"stream_outer_16x1",    Stream, FmaF32, BothStaged, General, PerThread, { 16,   1,  16}, { 16,   1}, 6},
    {"stream_outer_8x4",     Stream, FmaF32, BothStaged, General, PerThread, {  8,   4,  16}, {  8,   4}, 5},
    {"stream_outer_8x4_f64", Stream, FmaF64, BothStaged, General, PerThread, {  8,   4,  16}, {  8,   4}, 3},
    {"stream_mma_32x8",      Stream, FmaF64, Fragments,  General, PerThread, { 32,   8,  16}, { 32,   8}, 5},
    {"stream_mma_8x32",      Stream, FmaF64, Fragments,  General, PerThread, {  8,  32,  16}, {  8,  32}, 5},
    {"stream_mma_32x16",     Stream, FmaF64, Fragments,  General, PerThread, { 32,  16,  16}, { 32,  16}, 4},
    {"stream_mma_16x32",     Stream, FmaF64, Fragments,  General, PerThread, { 16,  32,  16}, { 16,  32}, 4},
    {"stream_mma_32x32",     Stream, FmaF64, Fragments,  General, PerThread, { 32,  32,   8}, { 32,  32}, 3},
    {"stream_mma_half_k16",  Stream, Half,   Fragments,  General, PerThread, { 32,  32,  16}, { 32,  32}, 6},
    {"stream_mma_half_k32",  Stream, Half,   Fragments,  General, PerThread, { 32,  32,  32}, { 32,  32}, 5},

    {"cublas", Cublas, Library, ByLibrary, General, Unknown, {}, {}, 0},

    {"wgmma_grouped_128x256", Wgmma, Half,   Tma,        Linear,       Cooperative, {128, 256, 64}, { 64, 256}, 1, kGrouped},
    {"wgmma_grouped_turns",   Wgmma, Half,   Tma,        Linear,       PingPong,    {128, 192, 64}, {128, 192}, 1, kGrouped},
    {"wgmma_grouped_swapped", Wgmma, Half,   Tma,        Fitted,       PingPong,    {192, 128, 64}, {192, 128}, 1, kGrouped},
    {"wgmma_grouped_gated",   Wgmma, Half,   Tma,        FittedGating, PingPong,    {192, 128, 64}, {192, 128}, 1, kGrouped},
    {"wmma_grouped_64x64",    Wmma,  Half,   Realigning, General,      PerBlock,    { 64,  64, 64}, { 32,  16}, 2, kGrouped},
    {"wmma_grouped_128x128",  Wmma,  Half,   Aligned,    Linear,       PerBlock,    {128, 128, 64}, { 64,  64}, 2, kGrouped},
    {"tiled_grouped_32x64",   Tiled, FmaF32, Strided,    General,      PerBlock,    { 32,  64, 32}, {  4,   4}, 4, kGrouped},
    {"tiled_grouped_128x128", Tiled, FmaF32, Strided,    General,      PerBlock,    {128, 128,  8}, { 16,   8}, 2, kGrouped},
    {"tiled_grouped_f64",     Tiled, FmaF64, Strided,    General,      PerBlock,    { 64,  64,  8}, {  8,   4}, 2, kGrouped},
  });
  // clang-format on
}();

constexpr int kConfigCount = static_cast<int>(kConfigs.size());

/// The index of a configuration. An unknown name does not compile.
consteval int config_named(std::string_view name) {
  int index = 0;
  while (kConfigs.at(index).name != name) ++index;
  return index;
}

template <Family kFamily>
constexpr bool in_family(const Config& config) {
  return config.family == kFamily;
}

}  // namespace tcmm
