#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "core/multicast.h"

namespace tcmm {

enum class Precision : uint8_t { Ieee, Tf32, Bf16x6, Fp16x3, Fp8 };

constexpr std::string_view name_of(Precision precision) {
  switch (precision) {
    case Precision::Ieee: return "ieee";
    case Precision::Tf32: return "tf32";
    case Precision::Bf16x6: return "bf16x6";
    case Precision::Fp16x3: return "fp16x3";
    case Precision::Fp8: return "fp8";
  }
  return {};
}

enum class Family : uint8_t { Tiled, Wmma, Wgmma, Cublas, Tiny, Stream };

constexpr std::string_view name_of(Family family) {
  switch (family) {
    case Family::Tiled: return "tiled";
    case Family::Wmma: return "wmma";
    case Family::Wgmma: return "wgmma";
    case Family::Cublas: return "cublas";
    case Family::Tiny: return "tiny";
    case Family::Stream: return "stream";
  }
  return {};
}

/// The `kernel` option: a family, and perhaps one of its configurations and a multicast shape.
struct ForcedKernel {
  Family family = Family::Tiled;
  std::optional<int> config_index;
  std::optional<Multicast> multicast;

  bool operator==(const ForcedKernel&) const = default;
};

struct Options {
  Precision precision = Precision::Ieee;
  std::optional<ForcedKernel> kernel;
  bool batch_invariant = false;
  bool forbids_split_k = false;  ///< By PyTorch's setting
  bool saves_memory = false;     ///< No copies and no split-K workspace, since memory has run out

  bool operator==(const Options&) const = default;

  constexpr bool may_split_k() const { return !batch_invariant && !forbids_split_k; }
};

}  // namespace tcmm
