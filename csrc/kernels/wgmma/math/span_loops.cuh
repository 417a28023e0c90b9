#pragma once

#include "kernels/wgmma/math/promotion.cuh"
#include "kernels/wgmma/math/stage_reader.cuh"

// Loops over K that promote each span. Each has its own way to keep the tensor cores busy
// meanwhile.
namespace tcmm::wgmma {

/// With two warpgroups, each starts a span only once the other is well into its own.
class Turns {
 public:
  /// Of a span. Any more, and the warpgroups would drift further apart than the ring allows.
  static constexpr int kTilesAhead = 3;

  static TCMM_DEVICE void start() {
    if (warp_index() >= 4) pass();
  }
  static TCMM_DEVICE void wait() { wait_for_warpgroup_turn(warpgroup()); }
  static TCMM_DEVICE void pass() { give_warpgroup_turn(1 - warpgroup()); }

 private:
  static TCMM_DEVICE int warpgroup() { return static_cast<int>(threadIdx.x / kWarpgroupThreads); }
};

template <class C, MmaInput kInput, Scaling kScaling>
class SpanLoop {
 public:
  using Totals = float[C::kTileN / 2];

  TCMM_DEVICE SpanLoop(const Params& params, StageReader<C>& stages, Totals& totals)
      : params_(params), stages_(stages), ring_(stages.ring()), totals_(totals) {}

  /// Adds `count` K tiles from `begin` to the totals. Unless `kLongSpans`, each is a span.
  template <bool kLongSpans>
  TCMM_DEVICE void run(int begin, int count) {
    if constexpr (C::kTileN <= 128) {
      with_two_sums<kLongSpans>(begin, begin + count);
    } else if constexpr (kLongSpans) {
      in_turns(begin, count);
    } else {
      tile_by_tile(count);
    }
  }

 private:
  static constexpr int kParts = C::kPromotesInHalves ? 2 : 1;
  static constexpr int kPartColumns = C::kTileN / kParts;
  using Sums = std::conditional_t<kInput == MmaInput::S8, uint32_t, float>[1][kPartColumns / 2];

  TCMM_DEVICE void issue(Sums& sums, bool keep, int part = 0) const {
    begin_wgmma_group();
    stages_.template issue<kInput>(sums, ring_.chunks(),
                                   ring_.chunks() + part * kPartColumns * kLineBytes / kChunkBytes,
                                   keep);
    commit_wgmma_group();
  }

  /// Scales are this block's own, and every thread reads them.
  TCMM_DEVICE void release(Ring::Ticket stage, bool wanted = true) const {
    ring_.release(stage, wanted);
    if constexpr (kScaling != Scaling::AfterSum) ring_.release_by_all(stage, wanted);
  }

  /// Promotes finished sums. The last part releases the stage, as soon as its scales are read.
  TCMM_DEVICE void promote(Sums& sums, Ring::Ticket stage, int part = 0) {
    pin_all(sums);
    if (part == kParts - 1 && !promotion_.kReadsLate) release(stage);
    promotion_.add(sums[0], part * kPartColumns, totals_);
    if (part == kParts - 1 && promotion_.kReadsLate) release(stage);
  }

  /// A narrow tile has the registers to start the next span before it promotes the last.
  template <bool kLongSpans>
  TCMM_DEVICE void with_two_sums(int next_tile, int end) {
    const int in_span = (1 << params_.scales.span_bits) - 1;
    Ring::Ticket previous = 0;
    Ring::Ticket last = 0;
    const auto issue_next = [&](Sums& sums, bool keep) {
      ring_.wait_until_full();
      issue(sums, keep);
      previous = cuda::std::exchange(last, ring_.ticket());
      ring_.advance();
      ++next_tile;
    };
    // The first K tile of `current` is in flight. Returns whether that of `following` now is.
    const auto finish_span = [&](Sums& current, Sums& following) {
#pragma unroll 1
      while (kLongSpans && (next_tile & in_span) != 0 && next_tile < end) {
        issue_next(current, true);
        wait_for_wgmma<1>();
        release(previous);
      }
      promotion_.read(params_, ring_, last);
      if (next_tile == end) {
        wait_for_wgmma<0>();
        promote(current, last);
        return false;
      }
      pin_all(following);
      issue_next(following, false);
      wait_for_wgmma<1>();
      promote(current, previous);
      return true;
    };
    Sums even = {};
    Sums odd = {};
    pin_all(even);
    issue_next(even, false);
#pragma unroll 1
    while (finish_span(even, odd) && finish_span(odd, even)) {
    }
  }

  /// The two warpgroups fall out of step by themselves. The next stage's barrier is tested while
  /// this one is in flight, since all that follows the wait delays the next wgmma.
  TCMM_DEVICE void tile_by_tile(int count) {
    Sums sums = {};
    ring_.wait_until_full();
#pragma unroll 1
    do {
      const Ring::Ticket stage = ring_.ticket();
      bool is_next_full = false;
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        pin_all(sums);
        issue(sums, false, part);
        if (part == 0) promotion_.read(params_, ring_, stage);
        if (part == kParts - 1) {
          ring_.advance();
          is_next_full = ring_.is_full();
        }
        wait_for_wgmma<0>();
        promote(sums, stage, part);
      }
      if (--count > 0 && !is_next_full) ring_.wait_until_full();
    } while (count > 0);
  }

  TCMM_DEVICE void in_turns(int begin, int count) {
    Sums sums = {};
    const int span = 1 << params_.scales.span_bits;
#pragma unroll 1
    for (int length = span - (begin & (span - 1)); count > 0; count -= length, length = span) {
      length = min(length, count);
      pin_all(sums);
      Turns::wait();
      Ring::Ticket stage = 0;
#pragma unroll 1
      for (int tile = 0; tile < length; ++tile, ring_.advance()) {
        ring_.wait_until_full();
        issue(sums, tile > 0);
        if (tile + 1 == min(Turns::kTilesAhead, length)) Turns::pass();
        wait_for_wgmma<1>();
        release(cuda::std::exchange(stage, ring_.ticket()), tile > 0);
      }
      promotion_.read(params_, ring_, stage);
      wait_for_wgmma<0>();
      promote(sums, stage);
    }
  }

  const Params& params_;
  StageReader<C>& stages_;
  Ring& ring_;
  Totals& totals_;
  Promotion<C, kScaling> promotion_;
};

}  // namespace tcmm::wgmma
