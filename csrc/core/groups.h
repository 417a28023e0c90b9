#pragma once

#include <cstdint>

namespace tcmm {

/// The dimension of a grouped product that is cut into groups.
enum class Ragged : uint8_t {
  M,  ///< Each group of A's rows has its own B
  K,  ///< Each group of terms has its own output
};

/// The limit on the ragged dimension. See plan/schedule/grouped.h.
constexpr int kRaggedExtent = 1 << 30;

/// Cuts a Problem's M or K into groups, whose sizes only the device knows. The first batch
/// dimension counts the groups, and the matrices that have the ragged dimension have no batch.
struct Groups {
  Ragged ragged = Ragged::M;
  const int32_t* ends = nullptr;  ///< On the device: where each group ends
  int64_t stride = 1;             ///< Of `ends`
  int count = 0;
  int length = 0;           ///< Of the ragged dimension, which may go on past the last group
  bool clears_tail = true;  ///< Whether the outputs' rows past the last group become zeros
};

}  // namespace tcmm
