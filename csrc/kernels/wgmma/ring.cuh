#pragma once

#include "kernels/wgmma/barriers.cuh"

namespace tcmm::wgmma {

/// The stages that producers fill and consumers drain, as one thread sees them. With small tiles
/// the mainloop is bound by instruction issue, so this keeps running offsets and never multiplies.
class Ring {
 public:
  /// Names a stage, to release it later.
  using Ticket = uint32_t;

  TCMM_DEVICE Ring(uint32_t shared, const Params& params)
      : shared_(shared),
        stage_chunks_(params.stage_chunks),
        end_(shared + params.stages.value() * Mbarrier::kBytes),
        ticket_(shared),
        // With multicast, other blocks' producers also write to this stage, so lane r releases it
        // to the r-th of them.
        releases_(lane_index() < params.multicast_blocks),
        to_empty_(Barriers::kFullToEmpty + to_sharer(shared, params.multicast_blocks)) {}

  TCMM_DEVICE uint32_t shared() const { return shared_; }
  TCMM_DEVICE uint32_t index_of(Ticket stage) const { return (stage - shared_) / Mbarrier::kBytes; }
  TCMM_DEVICE Ticket ticket() const { return ticket_; }
  TCMM_DEVICE Mbarrier full() const { return {ticket_}; }

  /// How far the stage lies from the first, in the 16-byte units of wgmma's descriptors.
  TCMM_DEVICE uint32_t chunks() const { return chunks_; }
  TCMM_DEVICE uint32_t address() const { return shared_ + kBarrierBytes + chunks_ * kChunkBytes; }

  TCMM_DEVICE bool is_full() const { return full().has_passed(parity_); }
  TCMM_DEVICE void wait_until_full() const { full().wait(parity_); }
  TCMM_DEVICE void wait_until_empty() const {
    Mbarrier{ticket_ + Barriers::kFullToEmpty}.wait(parity_ ^ 1);
  }

  /// Called by each consumer warp.
  TCMM_DEVICE void release(Ticket stage, bool wanted) const {
    Mbarrier{stage + to_empty_}.arrive_in_cluster_if(releases_ && wanted);
  }

  /// For consumers whose threads read or write the stage themselves: each one arrives, which orders
  /// its own accesses. It reaches only this block's producers.
  TCMM_DEVICE void release_by_all(Ticket stage, bool wanted) const {
    if (wanted) Mbarrier{stage + Barriers::kFullToEmpty}.arrive();
  }

  TCMM_DEVICE void advance() {
    step();
    wrap();
  }

  /// Calls `visit` at each of the next `count` stages, at least one. Only the outer loop
  /// tests for the ring's end.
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
  static TCMM_DEVICE uint32_t to_sharer(uint32_t shared, int blocks) {
    if (blocks <= 1) return 0;
    return in_block(shared, first_multicast_rank(blocks) + (lane_index() & (blocks - 1))) - shared;
  }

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
