#pragma once

#include "device/hopper/barrier.cuh"
#include "kernels/wgmma/shape.cuh"

namespace tcmm::wgmma {

/// The stages that the producer fills and the consumers drain, as one thread sees them.
class Ring {
 public:
  TCMM_DEVICE Ring(uint32_t shared, const Params& params) : shared_(shared), params_(params) {}

  /// Called by one whole warp.
  template <class S>
  TCMM_DEVICE void init() const {
    static_assert(kMaxStages <= kWarpSize);
    const int lane = lane_index();
    full(lane).init(1);
    empty(lane).init(4 * S::kTeam * (paired() ? 2 : 1));
    if (lane < 2) turn(lane).init(4);
    publish_barriers();
  }

  TCMM_DEVICE int stage() const { return stage_; }
  TCMM_DEVICE uint32_t tiles() const { return stages_begin() + stage_ * params_.stage_bytes; }
  TCMM_DEVICE int staging_offset() const {
    return kBarrierBytes + params_.stages * params_.stage_bytes;
  }

  /// Waits until the stage is free, and returns the barrier that its loads complete on.
  TCMM_DEVICE Mbarrier acquire() const {
    empty(stage_).wait(parity_ ^ 1);
    full(stage_).arrive_expecting(params_.loaded_bytes);
    return full(stage_);
  }

  /// In a pair, waits for the last signals from the other block, which must find this one alive.
  TCMM_DEVICE void wait_until_drained() {
    if (!paired()) return;
#pragma unroll 1
    for (int i = 0; i < params_.stages; ++i, advance()) empty(stage_).wait(parity_ ^ 1);
  }

  TCMM_DEVICE void wait_until_full() const { full(stage_).wait(parity_); }

  /// Called by each consumer warp. In a pair, the other block's producer writes here too.
  TCMM_DEVICE void release(int stage) const {
    if (paired()) {
      if (lane_index() < 2) empty(stage).arrive_in_block(lane_index());
    } else if (lane_index() == 0) {
      empty(stage).arrive();
    }
  }

  TCMM_DEVICE void advance() {
    if (++stage_ == params_.stages) {
      stage_ = 0;
      parity_ ^= 1;
    }
  }

  TCMM_DEVICE void skip(int stages) {
    const auto ahead = static_cast<uint32_t>(stage_ + stages);
    parity_ ^= ahead / params_.stages % 2;
    stage_ = static_cast<int>(ahead % params_.stages);
  }

  /// A barrier's parity tells only one lap from the next, so consumers that alternate tiles may
  /// not look at the ring until the other has seen all of its stages.
  TCMM_DEVICE void wait_for_turn(uint32_t round) const {
    turn(round % 2).wait((round + 1) / 2 % 2 ^ 1);
  }

  TCMM_DEVICE void pass_turn(uint32_t round) const {
    if (lane_index() == 0) turn((round + 1) % 2).arrive();
  }

 private:
  TCMM_DEVICE bool paired() const { return params_.product.schedule.sharing() != Sharing::None; }
  TCMM_DEVICE uint32_t stages_begin() const { return shared_ + kBarrierBytes; }
  TCMM_DEVICE Mbarrier barrier(int index) const { return {shared_ + index * Mbarrier::kBytes}; }
  TCMM_DEVICE Mbarrier full(int stage) const { return barrier(stage); }
  TCMM_DEVICE Mbarrier empty(int stage) const { return barrier(kMaxStages + stage); }
  TCMM_DEVICE Mbarrier turn(int consumer) const { return barrier(2 * kMaxStages + consumer); }

  uint32_t shared_;
  const Params& params_;
  int stage_ = 0;
  uint32_t parity_ = 0;
};

}  // namespace tcmm::wgmma
