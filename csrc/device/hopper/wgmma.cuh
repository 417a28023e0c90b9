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

enum class MmaInput : uint8_t { F16, BF16, Tf32, S8, U8, E4M3, E4M3ByE5M2, E5M2ByE4M3, E5M2 };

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

// Each 8 columns of an instruction's width add 4 accumulators to its operands and to its text.
// clang-format off
#define TCMM_FOUR(c, i) c(accum[i]), c(accum[i + 1]), c(accum[i + 2]), c(accum[i + 3])
#define TCMM_ACCUM_8(c) TCMM_FOUR(c, 0)
#define TCMM_ACCUM_16(c) TCMM_ACCUM_8(c), TCMM_FOUR(c, 4)
#define TCMM_ACCUM_24(c) TCMM_ACCUM_16(c), TCMM_FOUR(c, 8)
#define TCMM_ACCUM_32(c) TCMM_ACCUM_24(c), TCMM_FOUR(c, 12)
#define TCMM_ACCUM_40(c) TCMM_ACCUM_32(c), TCMM_FOUR(c, 16)
#define TCMM_ACCUM_48(c) TCMM_ACCUM_40(c), TCMM_FOUR(c, 20)
#define TCMM_ACCUM_56(c) TCMM_ACCUM_48(c), TCMM_FOUR(c, 24)
#define TCMM_ACCUM_64(c) TCMM_ACCUM_56(c), TCMM_FOUR(c, 28)
#define TCMM_ACCUM_72(c) TCMM_ACCUM_64(c), TCMM_FOUR(c, 32)
#define TCMM_ACCUM_80(c) TCMM_ACCUM_72(c), TCMM_FOUR(c, 36)
#define TCMM_ACCUM_88(c) TCMM_ACCUM_80(c), TCMM_FOUR(c, 40)
#define TCMM_ACCUM_96(c) TCMM_ACCUM_88(c), TCMM_FOUR(c, 44)
#define TCMM_ACCUM_104(c) TCMM_ACCUM_96(c), TCMM_FOUR(c, 48)
#define TCMM_ACCUM_112(c) TCMM_ACCUM_104(c), TCMM_FOUR(c, 52)
#define TCMM_ACCUM_120(c) TCMM_ACCUM_112(c), TCMM_FOUR(c, 56)
#define TCMM_ACCUM_128(c) TCMM_ACCUM_120(c), TCMM_FOUR(c, 60)
#define TCMM_ACCUM_136(c) TCMM_ACCUM_128(c), TCMM_FOUR(c, 64)
#define TCMM_ACCUM_144(c) TCMM_ACCUM_136(c), TCMM_FOUR(c, 68)
#define TCMM_ACCUM_152(c) TCMM_ACCUM_144(c), TCMM_FOUR(c, 72)
#define TCMM_ACCUM_160(c) TCMM_ACCUM_152(c), TCMM_FOUR(c, 76)
#define TCMM_ACCUM_168(c) TCMM_ACCUM_160(c), TCMM_FOUR(c, 80)
#define TCMM_ACCUM_176(c) TCMM_ACCUM_168(c), TCMM_FOUR(c, 84)
#define TCMM_ACCUM_184(c) TCMM_ACCUM_176(c), TCMM_FOUR(c, 88)
#define TCMM_ACCUM_192(c) TCMM_ACCUM_184(c), TCMM_FOUR(c, 92)
#define TCMM_ACCUM_200(c) TCMM_ACCUM_192(c), TCMM_FOUR(c, 96)
#define TCMM_ACCUM_208(c) TCMM_ACCUM_200(c), TCMM_FOUR(c, 100)
#define TCMM_ACCUM_216(c) TCMM_ACCUM_208(c), TCMM_FOUR(c, 104)
#define TCMM_ACCUM_224(c) TCMM_ACCUM_216(c), TCMM_FOUR(c, 108)
#define TCMM_ACCUM_232(c) TCMM_ACCUM_224(c), TCMM_FOUR(c, 112)
#define TCMM_ACCUM_240(c) TCMM_ACCUM_232(c), TCMM_FOUR(c, 116)
#define TCMM_ACCUM_248(c) TCMM_ACCUM_240(c), TCMM_FOUR(c, 120)
#define TCMM_ACCUM_256(c) TCMM_ACCUM_248(c), TCMM_FOUR(c, 124)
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

#define TCMM_WGMMA(width, constraint, types, suffix, a_name, b_name, keep_name)                   \
  asm volatile("{ .reg .pred keep; setp.ne.b32 keep, " keep_name ", 0;\n"                         \
               "wgmma.mma_async.sync.aligned.m64n" #width types " {" TCMM_NAMES_##width "}, "     \
               a_name ", " b_name ", keep" suffix "; }"                                           \
               : TCMM_ACCUM_##width(constraint)                                                   \
               : "l"(a), "l"(b), "r"(int{keep}), "n"(int{!kKMajorA}), "n"(int{!kKMajorB}))

/// accum = a @ b, or accum += a @ b if `keep`. Only 16-bit operands may be M- or N-major.
/// Integer accumulators wrap on overflow.
#define TCMM_DEFINE_WGMMA(width, a_name, b_name, keep_name, a_flag, b_flag)                       \
  template <MmaInput kInput, bool kKMajorA, bool kKMajorB, class Accum>                           \
  TCMM_DEVICE void wgmma(Accum (&accum)[width / 2], uint64_t a, uint64_t b, bool keep) {          \
    if constexpr (kInput == MmaInput::F16)                                                        \
      TCMM_WGMMA(width, "+f", "k16.f32.f16.f16", ", 1, 1, " a_flag ", " b_flag, a_name, b_name, keep_name); \
    else if constexpr (kInput == MmaInput::BF16)                                                  \
      TCMM_WGMMA(width, "+f", "k16.f32.bf16.bf16", ", 1, 1, " a_flag ", " b_flag, a_name, b_name, keep_name); \
    else if constexpr (kInput == MmaInput::Tf32)                                                  \
      TCMM_WGMMA(width, "+f", "k8.f32.tf32.tf32", ", 1, 1", a_name, b_name, keep_name);           \
    else if constexpr (kInput == MmaInput::S8)                                                    \
      TCMM_WGMMA(width, "+r", "k32.s32.s8.s8", "", a_name, b_name, keep_name);                    \
    else if constexpr (kInput == MmaInput::U8)                                                    \
      TCMM_WGMMA(width, "+r", "k32.s32.u8.u8", "", a_name, b_name, keep_name);                    \
    else if constexpr (kInput == MmaInput::E4M3)                                                  \
      TCMM_WGMMA(width, "+f", "k32.f32.e4m3.e4m3", ", 1, 1", a_name, b_name, keep_name);          \
    else if constexpr (kInput == MmaInput::E4M3ByE5M2)                                            \
      TCMM_WGMMA(width, "+f", "k32.f32.e4m3.e5m2", ", 1, 1", a_name, b_name, keep_name);          \
    else if constexpr (kInput == MmaInput::E5M2ByE4M3)                                            \
      TCMM_WGMMA(width, "+f", "k32.f32.e5m2.e4m3", ", 1, 1", a_name, b_name, keep_name);          \
    else if constexpr (kInput == MmaInput::E5M2)                                                  \
      TCMM_WGMMA(width, "+f", "k32.f32.e5m2.e5m2", ", 1, 1", a_name, b_name, keep_name);          \
    else                                                                                          \
      static_assert(sizeof(Accum) == 0, "give each MmaInput its instruction");                    \
  }

TCMM_DEFINE_WGMMA(16, "%8", "%9", "%10", "%11", "%12")
TCMM_DEFINE_WGMMA(32, "%16", "%17", "%18", "%19", "%20")
TCMM_DEFINE_WGMMA(48, "%24", "%25", "%26", "%27", "%28")
TCMM_DEFINE_WGMMA(64, "%32", "%33", "%34", "%35", "%36")
TCMM_DEFINE_WGMMA(72, "%36", "%37", "%38", "%39", "%40")
TCMM_DEFINE_WGMMA(80, "%40", "%41", "%42", "%43", "%44")
TCMM_DEFINE_WGMMA(88, "%44", "%45", "%46", "%47", "%48")
TCMM_DEFINE_WGMMA(96, "%48", "%49", "%50", "%51", "%52")
TCMM_DEFINE_WGMMA(104, "%52", "%53", "%54", "%55", "%56")
TCMM_DEFINE_WGMMA(112, "%56", "%57", "%58", "%59", "%60")
TCMM_DEFINE_WGMMA(120, "%60", "%61", "%62", "%63", "%64")
TCMM_DEFINE_WGMMA(128, "%64", "%65", "%66", "%67", "%68")
TCMM_DEFINE_WGMMA(136, "%68", "%69", "%70", "%71", "%72")
TCMM_DEFINE_WGMMA(144, "%72", "%73", "%74", "%75", "%76")
TCMM_DEFINE_WGMMA(152, "%76", "%77", "%78", "%79", "%80")
TCMM_DEFINE_WGMMA(160, "%80", "%81", "%82", "%83", "%84")
TCMM_DEFINE_WGMMA(168, "%84", "%85", "%86", "%87", "%88")
TCMM_DEFINE_WGMMA(176, "%88", "%89", "%90", "%91", "%92")
TCMM_DEFINE_WGMMA(184, "%92", "%93", "%94", "%95", "%96")
TCMM_DEFINE_WGMMA(192, "%96", "%97", "%98", "%99", "%100")
TCMM_DEFINE_WGMMA(200, "%100", "%101", "%102", "%103", "%104")
TCMM_DEFINE_WGMMA(208, "%104", "%105", "%106", "%107", "%108")
TCMM_DEFINE_WGMMA(216, "%108", "%109", "%110", "%111", "%112")
TCMM_DEFINE_WGMMA(224, "%112", "%113", "%114", "%115", "%116")
TCMM_DEFINE_WGMMA(232, "%116", "%117", "%118", "%119", "%120")
TCMM_DEFINE_WGMMA(240, "%120", "%121", "%122", "%123", "%124")
TCMM_DEFINE_WGMMA(248, "%124", "%125", "%126", "%127", "%128")
TCMM_DEFINE_WGMMA(256, "%128", "%129", "%130", "%131", "%132")

#define TCMM_REGISTER_WGMMA(width, types, a_and_b_names)                                          \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #width types " {" TCMM_NAMES_##width "}, "     \
               a_and_b_names ", 1, 1, 1, 0;"                                                      \
               : TCMM_ACCUM_##width("+f")                                                         \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b))

/// accum += a @ b in half precision, with a K-major B. A is in four registers, which must not
/// change until the instruction has finished.
#define TCMM_DEFINE_REGISTER_WGMMA(width, a_and_b_names)                                          \
  template <bool kBfloat>                                                                         \
  TCMM_DEVICE void wgmma_from_registers(float (&accum)[width / 2], const uint32_t* a, uint64_t b) { \
    if constexpr (kBfloat)                                                                        \
      TCMM_REGISTER_WGMMA(width, "k16.f32.bf16.bf16", a_and_b_names);                             \
    else                                                                                          \
      TCMM_REGISTER_WGMMA(width, "k16.f32.f16.f16", a_and_b_names);                               \
  }

TCMM_DEFINE_REGISTER_WGMMA(16, "{%8,%9,%10,%11}, %12")
TCMM_DEFINE_REGISTER_WGMMA(32, "{%16,%17,%18,%19}, %20")
TCMM_DEFINE_REGISTER_WGMMA(64, "{%32,%33,%34,%35}, %36")
TCMM_DEFINE_REGISTER_WGMMA(96, "{%48,%49,%50,%51}, %52")
TCMM_DEFINE_REGISTER_WGMMA(128, "{%64,%65,%66,%67}, %68")
TCMM_DEFINE_REGISTER_WGMMA(192, "{%96,%97,%98,%99}, %100")
TCMM_DEFINE_REGISTER_WGMMA(256, "{%128,%129,%130,%131}, %132")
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
  for (int i = 0; i < kCount; ++i) {  // nvcc may fail to unroll a range-for here
    Accum& sum = accum[i];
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
  for (int i = 0; i < kBlocks; ++i) pin(accum[i]);
}

}  // namespace tcmm::hopper
