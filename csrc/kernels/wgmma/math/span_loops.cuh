#pragma once

#include "kernels/wgmma/math/promotion.cuh"
#include "kernels/wgmma/math/stage_reader.cuh"

// Loops over K that promote each span, and keep the tensor cores busy meanwhile.
namespace tcmm::wgmma {

template <class C, MmaInput kInput, Scaling kScaling>
class SpanLoop {
 public:
  using Totals = float[C::kTileN / 2];

  TCMM_DEVICE SpanLoop(const Params& params, StageReader<C>& stages, Totals& totals)
      : params_(params), stages_(stages), ring_(stages.ring()), totals_(totals) {}

  /// Adds `count` K tiles from `begin` to the totals. Unless `kLongSpans`, each is a span.
  template <bool kLongSpans>
  TCMM_DEVICE void run(int begin, int count) {
    if constexpr (C::kHasOneAccumulatorSet) {
      tile_by_tile(count);
    } else {
      next_tile_ = begin;
      start(even_);
      finish<kLongSpans>(begin + count);
    }
  }

  /// The same for all of K, which is at least two K tiles. `meanwhile` runs with those two in
  /// flight, and until it returns the totals are its own.
  template <bool kLongSpans, class Callback>
  TCMM_DEVICE void run_around(int count, Callback meanwhile) {
    start(kLongSpans ? even_ : odd_);
    if constexpr (kLongSpans) {
      issue_next(even_, true);
    } else {
      start(even_);
    }
    meanwhile();
    if constexpr (!kLongSpans) promotion_.read(params_, ring_, previous_);
    wait_for_wgmma<1>();
    kLongSpans ? release(previous_) : promote(odd_, previous_);
    finish<kLongSpans>(count);
  }

 private:
  using Sums = std::conditional_t<kInput == MmaInput::S8, uint32_t, float>[1][C::kTileN / 2];

  TCMM_DEVICE void issue(Sums& sums, bool keep) const {
    begin_wgmma_group();
    stages_.template issue<kInput>(sums, ring_.chunks(), ring_.chunks(), keep);
    commit_wgmma_group();
  }

  /// Scales are this block's own, and every thread reads them.
  TCMM_DEVICE void release(Ring::Ticket stage) const {
    ring_.release(stage, true);
    if constexpr (kScaling != Scaling::AfterSum) ring_.release_by_all(stage, true);
  }

  /// Promotes finished sums, and releases their last stage as soon as its scales are read.
  TCMM_DEVICE void promote(Sums& sums, Ring::Ticket stage) {
    pin_all(sums);
    if (!promotion_.kReadsLate) release(stage);
    promotion_.add(sums[0], totals_);
    if (promotion_.kReadsLate) release(stage);
  }

  TCMM_DEVICE void issue_next(Sums& sums, bool keep) {
    ring_.wait_until_full();
    issue(sums, keep);
    previous_ = cuda::std::exchange(last_, ring_.ticket());
    ring_.advance();
    ++next_tile_;
  }

  TCMM_DEVICE void start(Sums& sums) {
    pin_all(sums);
    issue_next(sums, false);
  }

  /// With a K tile of `even_` in flight, each span starts before the last is promoted.
  template <bool kLongSpans>
  TCMM_DEVICE void finish(int end) {
#pragma unroll 1
    while (finish_span<kLongSpans>(even_, odd_, end) && finish_span<kLongSpans>(odd_, even_, end)) {
    }
  }

  /// Returns whether there is a following span, whose first K tile is then in flight.
  template <bool kLongSpans>
  TCMM_DEVICE bool finish_span(Sums& current, Sums& following, int end) {
    const int in_span = (1 << params_.scales.span_bits) - 1;
#pragma unroll 1
    while (kLongSpans && (next_tile_ & in_span) != 0 && next_tile_ < end) {
      issue_next(current, true);
      wait_for_wgmma<1>();
      release(previous_);
    }
    promotion_.read(params_, ring_, last_);
    if (next_tile_ == end) {
      wait_for_wgmma<0>();
      promote(current, last_);
      return false;
    }
    start(following);
    wait_for_wgmma<1>();
    promote(current, previous_);
    return true;
  }

  /// The two warpgroups fall out of step by themselves. The next stage's barrier is tested while
  /// this one is in flight, since all that follows the wait delays the next wgmma.
  TCMM_DEVICE void tile_by_tile(int count) {
    ring_.wait_until_full();
#pragma unroll 1
    do {
      const Ring::Ticket stage = ring_.ticket();
      pin_all(even_);
      issue(even_, false);
      ring_.advance();
      const bool is_next_full = ring_.is_full();
      wait_for_wgmma<0>();
      promote(even_, stage);
      if (--count > 0 && !is_next_full) ring_.wait_until_full();
    } while (count > 0);
  }

  const Params& params_;
  StageReader<C>& stages_;
  Ring& ring_;
  Totals& totals_;
  Promotion<C, kScaling> promotion_;
  Sums even_ = {};
  Sums odd_ = {};
  Ring::Ticket previous_ = 0;
  Ring::Ticket last_ = 0;
  int next_tile_ = 0;
};

}  // namespace tcmm::wgmma
