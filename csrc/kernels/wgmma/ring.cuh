#pragma once

#include "device/hopper/barrier.cuh"
#include "kernels/wgmma/shape.cuh"

namespace tcmm::wgmma {

/// Where the barriers lie at the start of shared memory.
struct Barriers {
  static constexpr int kFullToEmpty = kMaxStages * Mbarrier::kBytes;

  uint32_t shared;

  TCMM_DEVICE Mbarrier at(int index) const { return {shared + index * Mbarrier::kBytes}; }
  TCMM_DEVICE Mbarrier full(int stage) const { return at(stage); }
  TCMM_DEVICE Mbarrier empty(int stage) const { return at(kMaxStages + stage); }
  TCMM_DEVICE Mbarrier turn(int consumer) const { return at(2 * kMaxStages + consumer); }
  TCMM_DEVICE Mbarrier partials(int warp) const { return at(2 * kMaxStages + 2 + warp); }

  /// Called by one thread of each consumer warp. Lanes cannot share the work: the instruction runs
  /// once for each distinct address, at 30 ns a turn.
  template <class S>
  TCMM_DEVICE void init(int warp, bool paired) const {
#pragma unroll
    for (int i = 0; i < kMaxStages / S::kConsumerWarps; ++i) {
      full(i * S::kConsumerWarps + warp).init(1);
      empty(i * S::kConsumerWarps + warp).init(4 * S::kTeam * (paired ? 2 : 1));
    }
    if (S::kTurns && warp < 2) turn(warp).init(4);
    if (S::kSplitsInCluster) partials(warp).init(1);
    publish_barriers();
  }

  /// Every warp calls this once before it uses a barrier, having done what it can beforehand.
  static TCMM_DEVICE void wait_until_ready(bool paired) {
    sync_block();
    if (paired) meet_cluster();
  }

  /// A barrier's parity tells only one lap from the next, so consumers that alternate tiles may
  /// not look at the ring until the other has seen all of its stages.
  TCMM_DEVICE void wait_for_turn(uint32_t round) const {
    turn(round % 2).wait((round + 1) / 2 % 2 ^ 1);
  }

  TCMM_DEVICE void pass_turn(uint32_t round) const {
    if (lane_index() == 0) turn((round + 1) % 2).arrive();
  }
};

/// The stages that producers fill and consumers drain, as one thread sees them. With small tiles
/// the loops around it are bound by their own instructions, so it keeps running offsets.
class Ring {
 public:
  /// Names a stage, to release it later.
  using Ticket = uint32_t;

  TCMM_DEVICE Ring(uint32_t shared, const Params& params)
      : shared_(shared),
        stage_bytes_(params.stage_bytes),
        end_(params.stages * Mbarrier::kBytes),
        tiles_(shared + kBarrierBytes),
        // In a pair the other block's producers write here too, so lane r tells the block of rank
        // r.
        releases_(lane_index() < (params.paired ? 2 : 1)),
        empties_((params.paired ? in_block(shared, lane_index() % 2) : shared) +
                 Barriers::kFullToEmpty) {}

  TCMM_DEVICE Ticket ticket() const { return ticket_; }
  TCMM_DEVICE uint32_t tiles() const { return tiles_; }
  TCMM_DEVICE Mbarrier full() const { return {shared_ + ticket_}; }

  TCMM_DEVICE void wait_until_full() const { full().wait(parity_); }
  TCMM_DEVICE void wait_until_empty() const {
    Mbarrier{shared_ + ticket_ + Barriers::kFullToEmpty}.wait(parity_ ^ 1);
  }

  /// Called by each consumer warp.
  TCMM_DEVICE void release(Ticket stage, bool wanted = true) const {
    Mbarrier{empties_ + stage}.arrive_in_cluster_if(releases_ && wanted);
  }

  TCMM_DEVICE void advance() {
    ticket_ += Mbarrier::kBytes;
    tiles_ += stage_bytes_;
    if (ticket_ == end_) {
      ticket_ = 0;
      tiles_ = shared_ + kBarrierBytes;
      parity_ ^= 1;
    }
  }

  TCMM_DEVICE void skip(int stages) {
    const uint32_t ahead = ticket_ + stages * Mbarrier::kBytes;
    parity_ ^= ahead / end_ % 2;
    ticket_ = ahead % end_;
    tiles_ = shared_ + kBarrierBytes + ticket_ / Mbarrier::kBytes * stage_bytes_;
  }

 private:
  uint32_t shared_;
  uint32_t stage_bytes_;
  Ticket end_;
  Ticket ticket_ = 0;
  uint32_t tiles_;
  uint32_t parity_ = 0;
  bool releases_;
  uint32_t empties_;
};

}  // namespace tcmm::wgmma
