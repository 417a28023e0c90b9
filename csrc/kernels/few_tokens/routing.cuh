#pragma once

#include "device/chunk.cuh"
#include "kernels/few_tokens/layer.h"

// A negative index trips an assertion in every build.
#undef NDEBUG
#include <cassert>

namespace tcmm::few_tokens {

/// The routing, which each block works out for itself in shared memory. The experts that some token
/// chose are numbered by *place*, in the order of their first slots.
class Routing {
 public:
  static constexpr int kNone = -1;

  /// The whole block calls this. It has at least a thread for each slot.
  template <class Element>
  TCMM_DEVICE void read(const Layer& layer) {
    const int slot = static_cast<int>(threadIdx.x);
    const int expert =
        slot < layer.tokens * layer.per_token ? read_slot<Element>(layer, slot) : kNone;
    __syncthreads();
    int first = slot;  // Of the expert's slots
    if (expert != kNone) {
#pragma unroll 8
      for (int other = slot - 1; other >= 0; --other)
        first = experts_[other] == expert ? other : first;
    }
    const unsigned firsts = __ballot_sync(kAllLanes, expert != kNone && first == slot);
    if (lane_index() == 0 && slot < kMostSlots) firsts_[slot / kWarpSize] = firsts;
    __syncthreads();
    if (slot == 0) places_ = firsts_before(kMostSlots);
    if (expert != kNone) enter(layer, slot, expert, firsts_before(first));
    __syncthreads();
  }

  TCMM_DEVICE int places() const { return places_; }
  TCMM_DEVICE int expert_at(int place) const { return chosen_[place]; }

  /// kNone if the token did not choose that expert.
  TCMM_DEVICE int slot_of(int place, int token) const { return slots_[place].values[token]; }

  /// For a slot from `slot_of`. A token that chose an expert twice has one, with both weights.
  TCMM_DEVICE float weight_of(int slot) const { return merged_weights_[slot]; }

 private:
  /// Returns the slot's expert, or kNone if it is skipped.
  template <class Element>
  TCMM_DEVICE int read_slot(const Layer& layer, int slot) {
    const int64_t index = layer.index[slot];
    weights_[slot] = layer.has_wide_weights
                         ? static_cast<const float*>(layer.weights)[slot]
                         : float{static_cast<const Element*>(layer.weights)[slot]};
#pragma unroll
    for (int token = 0; token < kMostTokens; ++token) slots_[slot].values[token] = kNone;
    assert((index >= 0 || blockIdx.x > 0) && "tcmm: an expert's index is negative");
    return experts_[slot] = index >= 0 && index < layer.experts ? static_cast<int>(index) : kNone;
  }

  TCMM_DEVICE int firsts_before(int slot) const {
    int count = 0;
#pragma unroll
    for (int warp = 0; warp < kMostSlots / kWarpSize; ++warp)
      count += __popc(firsts_[warp] & __funnelshift_lc(~0U, 0, max(slot - warp * kWarpSize, 0)));
    return count;
  }

  TCMM_DEVICE void enter(const Layer& layer, int slot, int expert, int place) {
    const int token = slot / layer.per_token;
    float weight = 0;
    int last = slot;
#pragma unroll 4
    for (int other = token * layer.per_token; other < (token + 1) * layer.per_token; ++other) {
      if (experts_[other] != expert) continue;
      weight += weights_[other];
      last = other;
    }
    if (firsts_[slot / kWarpSize] >> lane_index() & 1) chosen_[place] = expert;
    if (last == slot) slots_[place].values[token] = static_cast<int16_t>(slot);
    merged_weights_[slot] = weight;
  }

  Run<int16_t, kMostTokens> slots_[kMostSlots];
  int experts_[kMostSlots];
  float weights_[kMostSlots];
  float merged_weights_[kMostSlots];
  int chosen_[kMostSlots];
  unsigned firsts_[kMostSlots / kWarpSize];  ///< A bit for each slot that is its expert's first
  int places_;
};

}  // namespace tcmm::few_tokens
