#pragma once

#include <cstdint>
#include <type_traits>

#include "device/numeric.cuh"

// Warpgroup matrix instructions: a 64 x N product over 32 bytes of K, with both operands in shared
// memory. Accumulator i of lane l in warp w is at
//
//     row    16 w + l / 4 + 8 (i / 2 % 2)
//     column 8 (i / 4) + 2 (l % 4) + i % 2
namespace tcmm::hopper {

constexpr int kWarpgroupThreads = 128;
constexpr int kWgmmaRows = 64;

enum class MmaInput : uint8_t { F16, BF16, Tf32, S8, U8 };

/// A shared-memory address in the 16-byte units of a wgmma descriptor.
TCMM_DEVICE uint32_t chunk_of(uint32_t address) { return (address & 0x3ffff) / 16; }

/// The wgmma descriptor of a swizzled tile as TMA wrote it, in lines of `kLineBytes`. In an M- or
/// N-major operand, each box holds 64 lines, one for each k. `step` counts 32 bytes of K.
template <bool kKMajor, int kLineBytes = 128>
TCMM_DEVICE uint64_t describe_tile(uint32_t chunk, int step) {
  static_assert(kLineBytes == 128 || kLineBytes == 64);
  constexpr uint64_t kSwizzle = kLineBytes == 128 ? 1 : 2;
  constexpr uint64_t kNextEightLines = 8 * kLineBytes / 16;
  constexpr uint32_t kNextBox = kKMajor ? 1 : 64 * kLineBytes / 16;
  constexpr uint32_t kNextStep = kKMajor ? 2 : kLineBytes;
  return (kSwizzle << 62 | kNextEightLines << 32 | (chunk + (kNextBox << 16))) + step * kNextStep;
}

// Every instruction takes 128 accumulators as operands, so that the others' numbers are fixed. Its
// text names only those of its width.
// clang-format off
#define TCMM_4(c, i) c(all[i]), c(all[i + 1]), c(all[i + 2]), c(all[i + 3])
#define TCMM_16(c, i) TCMM_4(c, i), TCMM_4(c, i + 4), TCMM_4(c, i + 8), TCMM_4(c, i + 12)
#define TCMM_64(c, i) TCMM_16(c, i), TCMM_16(c, i + 16), TCMM_16(c, i + 32), TCMM_16(c, i + 48)
#define TCMM_NAMES_8 "%0,%1,%2,%3"
#define TCMM_NAMES_16 TCMM_NAMES_8 ",%4,%5,%6,%7"
#define TCMM_NAMES_24 TCMM_NAMES_16 ",%8,%9,%10,%11"
#define TCMM_NAMES_32 TCMM_NAMES_24 ",%12,%13,%14,%15"
#define TCMM_NAMES_40 TCMM_NAMES_32 ",%16,%17,%18,%19"
#define TCMM_NAMES_48 TCMM_NAMES_40 ",%20,%21,%22,%23"
#define TCMM_NAMES_56 TCMM_NAMES_48 ",%24,%25,%26,%27"
#define TCMM_NAMES_64 TCMM_NAMES_56 ",%28,%29,%30,%31"
#define TCMM_NAMES_72 TCMM_NAMES_64 ",%32,%33,%34,%35"
#define TCMM_NAMES_80 TCMM_NAMES_72 ",%36,%37,%38,%39"
#define TCMM_NAMES_88 TCMM_NAMES_80 ",%40,%41,%42,%43"
#define TCMM_NAMES_96 TCMM_NAMES_88 ",%44,%45,%46,%47"
#define TCMM_NAMES_104 TCMM_NAMES_96 ",%48,%49,%50,%51"
#define TCMM_NAMES_112 TCMM_NAMES_104 ",%52,%53,%54,%55"
#define TCMM_NAMES_120 TCMM_NAMES_112 ",%56,%57,%58,%59"
#define TCMM_NAMES_128 TCMM_NAMES_120 ",%60,%61,%62,%63"
#define TCMM_NAMES_136 TCMM_NAMES_128 ",%64,%65,%66,%67"
#define TCMM_NAMES_144 TCMM_NAMES_136 ",%68,%69,%70,%71"
#define TCMM_NAMES_152 TCMM_NAMES_144 ",%72,%73,%74,%75"
#define TCMM_NAMES_160 TCMM_NAMES_152 ",%76,%77,%78,%79"
#define TCMM_NAMES_168 TCMM_NAMES_160 ",%80,%81,%82,%83"
#define TCMM_NAMES_176 TCMM_NAMES_168 ",%84,%85,%86,%87"
#define TCMM_NAMES_184 TCMM_NAMES_176 ",%88,%89,%90,%91"
#define TCMM_NAMES_192 TCMM_NAMES_184 ",%92,%93,%94,%95"
#define TCMM_NAMES_200 TCMM_NAMES_192 ",%96,%97,%98,%99"
#define TCMM_NAMES_208 TCMM_NAMES_200 ",%100,%101,%102,%103"
#define TCMM_NAMES_216 TCMM_NAMES_208 ",%104,%105,%106,%107"
#define TCMM_NAMES_224 TCMM_NAMES_216 ",%108,%109,%110,%111"
#define TCMM_NAMES_232 TCMM_NAMES_224 ",%112,%113,%114,%115"
#define TCMM_NAMES_240 TCMM_NAMES_232 ",%116,%117,%118,%119"
#define TCMM_NAMES_248 TCMM_NAMES_240 ",%120,%121,%122,%123"
#define TCMM_NAMES_256 TCMM_NAMES_248 ",%124,%125,%126,%127"

#define TCMM_WGMMA(width, constraint, types, suffix)                                              \
  asm volatile("{ .reg .pred keep; setp.ne.b32 keep, %130, 0;\n"                                  \
               "wgmma.mma_async.sync.aligned.m64n" #width types " {" TCMM_NAMES_##width "}, "     \
               "%128, %129, keep" suffix "; }"                                                    \
               : TCMM_64(constraint, 0), TCMM_64(constraint, 64)                                  \
               : "l"(a), "l"(b), "r"(int{keep}), "n"(int{!kKMajorA}), "n"(int{!kKMajorB}))

#define TCMM_WIDTH(width)                                                                         \
  if constexpr (kWidth != width) {                                                                \
  } else if constexpr (kInput == MmaInput::F16) {                                                 \
    TCMM_WGMMA(width, "+f", "k16.f32.f16.f16", ", 1, 1, %131, %132");                             \
  } else if constexpr (kInput == MmaInput::BF16) {                                                \
    TCMM_WGMMA(width, "+f", "k16.f32.bf16.bf16", ", 1, 1, %131, %132");                           \
  } else if constexpr (kInput == MmaInput::Tf32) {                                                \
    TCMM_WGMMA(width, "+f", "k8.f32.tf32.tf32", ", 1, 1");                                        \
  } else if constexpr (kInput == MmaInput::S8) {                                                  \
    TCMM_WGMMA(width, "+r", "k32.s32.s8.s8", "");                                                 \
  } else {                                                                                        \
    static_assert(kInput == MmaInput::U8, "give each MmaInput its instruction");                  \
    TCMM_WGMMA(width, "+r", "k32.s32.u8.u8", "");                                                 \
  }

/// accum = a @ b, or accum += a @ b if `keep`, in the first `kWidth` columns. Only 16-bit operands
/// may be M- or N-major. Integer accumulators wrap on overflow.
template <MmaInput kInput, bool kKMajorA, bool kKMajorB, int kWidth, class Accum>
TCMM_DEVICE void wgmma(Accum* accum, uint64_t a, uint64_t b, bool keep) {
  static_assert(kWidth % 8 == 0 && kWidth >= 32 && kWidth <= 256);
  Accum all[128] = {};
#pragma unroll
  for (int i = 0; i < kWidth / 2; ++i) all[i] = accum[i];
  TCMM_WIDTH(32) TCMM_WIDTH(40) TCMM_WIDTH(48) TCMM_WIDTH(56) TCMM_WIDTH(64)
  TCMM_WIDTH(72) TCMM_WIDTH(80) TCMM_WIDTH(88) TCMM_WIDTH(96) TCMM_WIDTH(104)
  TCMM_WIDTH(112) TCMM_WIDTH(120) TCMM_WIDTH(128) TCMM_WIDTH(136) TCMM_WIDTH(144)
  TCMM_WIDTH(152) TCMM_WIDTH(160) TCMM_WIDTH(168) TCMM_WIDTH(176) TCMM_WIDTH(184)
  TCMM_WIDTH(192) TCMM_WIDTH(200) TCMM_WIDTH(208) TCMM_WIDTH(216) TCMM_WIDTH(224)
  TCMM_WIDTH(232) TCMM_WIDTH(240) TCMM_WIDTH(248) TCMM_WIDTH(256)
#pragma unroll
  for (int i = 0; i < kWidth / 2; ++i) accum[i] = all[i];
}
// clang-format on

/// Orders earlier register accesses before the next wgmma.
TCMM_DEVICE void begin_wgmma_group() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

TCMM_DEVICE void commit_wgmma_group() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int kPendingGroups>
TCMM_DEVICE void wait_for_wgmma() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPendingGroups) : "memory");
}

/// Keeps the compiler from moving uses of `accum` across a wait or a fence.
template <class Accum, int kCount>
TCMM_DEVICE void pin(Accum (&accum)[kCount]) {
#pragma unroll
  for (Accum& sum : accum) {
    if constexpr (std::is_same_v<Accum, float>) {
      asm volatile("" : "+f"(sum)::"memory");
    } else {
      asm volatile("" : "+r"(sum)::"memory");
    }
  }
}

template <class Accum, int kBlocks, int kCount>
TCMM_DEVICE void pin_all(Accum (&accum)[kBlocks][kCount]) {
#pragma unroll
  for (auto& block : accum) pin(block);
}

}  // namespace tcmm::hopper
