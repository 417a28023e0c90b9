#pragma once

#include <array>
#include <cstdint>

namespace tcmm {

/// A product's B, as K-major matrices that lie anywhere and count as side by side: the weights of
/// q, k and v.
struct JoinedWeights {
  static constexpr int kMost = 3;

  struct Part {
    void* data = nullptr;
    int64_t pitch = 0;    ///< In elements, from one of its columns to the next
    int64_t columns = 0;  ///< 0 for a part that is absent. Those come last
  };

  std::array<Part, kMost> parts;
};

}  // namespace tcmm
