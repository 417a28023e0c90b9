#pragma once

#include <cstdint>

// L2 cache policies: what `createpolicy.fractional` gives for a whole range.
namespace tcmm {

constexpr uint64_t kEvictNormally = 0x1000000000000000;
constexpr uint64_t kEvictFirst = 0x12f0000000000000;

}  // namespace tcmm
