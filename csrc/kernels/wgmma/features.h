#pragma once

#include <array>
#include <cstdint>

#include "core/enumerators.h"
#include "core/packed.h"
#include "kernels/variant.h"
#include "plan/families/wgmma/geometry.h"

// Code that a call does not need still costs time. A kernel that follows another one takes about a
// microsecond longer for each 30 KB, and between two tiles nothing hides a branch. So each
// configuration is also compiled without the features that the usual calls lack.
namespace tcmm::wgmma {

using Features = uint32_t;

/// A mainloop has a copy for each value of `Params::variant`.
constexpr Features loop(int variant) { return Features{1} << variant; }
constexpr int kVariants = 8;
constexpr Features kEveryLoop = loop(kVariants) - 1;
constexpr Features kFloat16Loops = loop(variant_of(false, false, /*bfloat=*/true)) - 1;

constexpr Features kSplitsK = 1 << 8;
constexpr Features kWritesFloats = 1 << 9;
constexpr Features kAddsMatrix = 1 << 10;
constexpr Features kActivates = 1 << 11;
constexpr Features kAnyOutput = 1 << 12;  ///< alpha, unaligned rows and the general store
constexpr Features kOneKTile = 1 << 13;   ///< fp8's deferred store needs at least two K tiles
constexpr Features kEveryFeature = (kOneKTile << 1) - 1;
constexpr Features kJoinsWeights = 1 << 14;  ///< Such a kernel runs nothing else

/// The variants of Math::Fp8.
enum Fp8Loop : uint8_t {
  kCastLoop,
  kAfterSumLoop,  ///< e4m3 by e4m3
  kBlocksLoop,    ///< Likewise
  kE5m2Loop,      ///< Any other pair of fp8 formats, with Scaling::AfterSum
  kOtherCodesLoop
};

constexpr bool defers_stores(const Config& config, Features features) {
  return can_defer_stores(config) && (features & kSplitsK) == 0;
}

/// The variants of Math::Decoding. int4 with few rows is bound by the number of instructions, so it
/// has a loop that reads one scale for a whole K tile. It takes the unused numbers of
/// WeightFormat::None.
constexpr int packed_variant(WeightFormat format, bool has_long_groups, bool bfloat) {
  return (has_long_groups ? 0 : 2 * static_cast<int>(format)) + (bfloat ? 1 : 0);
}
static_assert(2 * kEnumeratorCount<WeightFormat> == kVariants);
constexpr int kLongGroup = 128;

/// The features of each of a configuration's kernels. A call runs on the first that has all it
/// needs.
class Specialisations {
 public:
  constexpr explicit Specialisations(const Config& config) {
    if (!config.grouped) add_usual(config);
    // The planner allows a grouped product nothing else.
    const Features others =
        config.grouped ? kWritesFloats | kActivates : kEveryFeature & ~kEveryLoop;
    if (config.store == Store::Transposing) add_every_loop(config, others & ~kAddsMatrix);
    add_every_loop(config, others);
    if (config.joins()) add(kEveryLoop | kSplitsK | kWritesFloats | kJoinsWeights);
  }

  constexpr const Features* begin() const { return features_.data(); }
  constexpr const Features* end() const { return begin() + size_; }
  constexpr int size() const { return size_; }

 private:
  constexpr void add(Features features) { features_.at(size_++) = features; }

  constexpr void add_each_layout_of_b(bool bfloat, Features features) {
    for (const bool k_major : {false, true})
      add(loop(variant_of(/*k_major_a=*/true, k_major, bfloat)) | features);
  }

  constexpr void add_every_loop(const Config& config, Features features) {
    if (config.math != Math::Half || !config.has_fitted_height()) return add(kEveryLoop | features);
    // Each height has a loop of its own, so one variant's are most of the code. A is K-major.
    for (const bool bfloat : {false, true}) add_each_layout_of_b(bfloat, features);
  }

  constexpr void add_usual(const Config& config) {
    if (config.math == Math::Half && config.load == Load::Tma) return add_for_halves(config);
    if (config.math == Math::Fp8) return add_for_fp8(config);
    if (config.math == Math::Fp8Fast) return add(kEveryLoop);
    if (config.math == Math::Decoding) return add_for_packed(config);
    if (config.store == Store::Linear && can_split_k(config))
      add(kEveryLoop | kSplitsK | kWritesFloats);
  }

  constexpr void add_for_packed(const Config& config) {
    constexpr int kOfLongGroups = packed_variant(WeightFormat::Int4, true, true) + 1;
    const int variants = config.tile.m == 16           ? kVariants
                         : config.tile.k == kLongGroup ? kOfLongGroups
                                                       : 0;
    for (int variant = 0; variant < variants; ++variant) add(loop(variant) | kSplitsK);
  }

  constexpr void add_for_halves(const Config& config) {
    if (config.store == Store::Transposing) {
      add_each_layout_of_b(/*bfloat=*/true, 0);
    } else if (config.store == Store::Activating) {
      add(kEveryLoop);
    } else if (config.store == Store::Linear) {
      add(kEveryLoop);
      if (can_stream_k(config)) add(kEveryLoop | kSplitsK | kWritesFloats);
      add(kEveryLoop | kSplitsK | kWritesFloats | kAddsMatrix);
    }
  }

  constexpr void add_for_fp8(const Config& config) {
    if (config.store != Store::Linear) return add(loop(kCastLoop) | kActivates);
    const bool is_large = can_stream_k(config);
    if (is_large) add(loop(kAfterSumLoop));
    if (can_defer_stores(config)) {
      add(loop(kBlocksLoop));
      add(loop(kCastLoop));
      add(loop(kCastLoop) | kWritesFloats | kAddsMatrix);
      add(loop(kCastLoop) | kWritesFloats | kAddsMatrix | kSplitsK);
    }
    add(loop(kAfterSumLoop) | loop(kBlocksLoop) | (is_large ? loop(kE5m2Loop) : 0) | kSplitsK |
        kWritesFloats);
  }

  std::array<Features, 10> features_{};
  int size_ = 0;
};

}  // namespace tcmm::wgmma
