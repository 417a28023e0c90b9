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
  TCMM_DEVICE void init(int warp, int sharers) const {
#pragma unroll
    for (int i = 0; i < ceil_div(kMaxStages, S::kConsumerWarps); ++i) {
      const int stage = i * S::kConsumerWarps + warp;
      if (kMaxStages % S::kConsumerWarps != 0 && stage >= kMaxStages) break;
      full(stage).init(S::kUnaligned ? kWarpgroupThreads : 1);
      empty(stage).init(S::kTeam * (S::kUnaligned ? kWarpgroupThreads : 4 * sharers));
    }
    if (S::kTurns && warp < 2) turn(warp).init(4);
    if (S::kSplitsInCluster) partials(warp).init(1);
    publish_barriers();
  }

  /// Every warp calls this once before it uses a barrier, having done what it can beforehand.
  static TCMM_DEVICE void wait_until_ready(int sharers) {
    sync_block();
    if (sharers > 1) meet_cluster();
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
        stage_chunks_(params.stage_chunks),
        end_(shared + params.stages.value() * Mbarrier::kBytes),
        ticket_(shared),
        // With sharing other blocks' producers write here too, so lane r tells that of rank r.
        releases_(lane_index() < params.sharers),
        to_empty_(Barriers::kFullToEmpty +
                  (params.sharers > 1
                       ? in_block(shared, lane_index() & (params.sharers - 1)) - shared
                       : 0)) {}

  TCMM_DEVICE Ticket ticket() const { return ticket_; }
  TCMM_DEVICE Mbarrier full() const { return {ticket_}; }

  /// How far the stage lies from the first, in the 16-byte units of wgmma's descriptors.
  TCMM_DEVICE uint32_t chunks() const { return chunks_; }
  TCMM_DEVICE uint32_t address() const { return shared_ + kBarrierBytes + chunks_ * kChunkBytes; }

  TCMM_DEVICE void wait_until_full() const { full().wait(parity_); }
  TCMM_DEVICE void wait_until_empty() const {
    Mbarrier{ticket_ + Barriers::kFullToEmpty}.wait(parity_ ^ 1);
  }

  /// Called by each consumer warp.
  TCMM_DEVICE void release(Ticket stage, bool wanted) const {
    Mbarrier{stage + to_empty_}.arrive_in_cluster_if(releases_ && wanted);
  }

  /// For consumers that write to the stage: each thread vouches for its own accesses.
  TCMM_DEVICE void release_by_all(Ticket stage, bool wanted) const {
    if (wanted) Mbarrier{stage + Barriers::kFullToEmpty}.arrive();
  }

  TCMM_DEVICE void advance() {
    step();
    wrap();
  }

  /// Calls `visit` at each of the next `count` stages, which is at least one. The inner loop is
  /// spared the test for the ring's end.
  template <class Visitor>
  TCMM_DEVICE void walk(int count, Visitor visit) {
#pragma unroll 1
    do {
      const int run = min(count, static_cast<int>((end_ - ticket_) / Mbarrier::kBytes));
      const Ticket stop = ticket_ + run * Mbarrier::kBytes;
      count -= run;
#pragma unroll 1
      do {
        visit();
        step();
      } while (ticket_ != stop);
      wrap();
    } while (count > 0);
  }

  TCMM_DEVICE void skip(int count, const Divisor& stages) {
    uint32_t laps = (ticket_ - shared_) / Mbarrier::kBytes + count;
    const uint32_t stage = stages.pop_digit(laps);
    parity_ ^= laps % 2;
    ticket_ = shared_ + stage * Mbarrier::kBytes;
    chunks_ = stage * stage_chunks_;
  }

 private:
  TCMM_DEVICE void step() {
    ticket_ += Mbarrier::kBytes;
    chunks_ += stage_chunks_;
  }

  TCMM_DEVICE void wrap() {
    if (ticket_ != end_) return;
    ticket_ = shared_;
    chunks_ = 0;
    parity_ ^= 1;
  }

  uint32_t shared_;
  uint32_t stage_chunks_;
  Ticket end_;
  Ticket ticket_;  ///< The address of the stage's `full` barrier
  uint32_t chunks_ = 0;
  uint32_t parity_ = 0;
  bool releases_;
  uint32_t to_empty_;
};

}  // namespace tcmm::wgmma
