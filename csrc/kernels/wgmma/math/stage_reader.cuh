#pragma once

#include "kernels/wgmma/ring.cuh"

namespace tcmm::wgmma {

/// A consumer's side of the ring. Every mainloop is built on it.
template <class C>
class StageReader {
 public:
  TCMM_DEVICE StageReader(const Params& params, uint32_t shared, int warpgroup_row)
      : params_(params),
        ring_(shared, params),
        a_chunk_(chunk_of(ring_.address() + (C::kSwaps ? 0 : warpgroup_row * kLineBytes))),
        b_chunk_(chunk_of(ring_.address() + params.b_offset +
                          (C::kSwaps ? warpgroup_row * kLineBytes : 0))) {}

  TCMM_DEVICE Ring& ring() { return ring_; }

  TCMM_DEVICE void begin_tile(const BatchIndex& batch) { loader_.begin_tile(params_, batch); }

  TCMM_DEVICE void fit(int height) { fitted_height_ = height; }

  /// Issues the product of A's tile in `a_stage` and B's tile in `b_stage`. It is added to `accum`
  /// if `keep`, and otherwise replaces it.
  template <MmaInput kInput, bool kKMajorA = true, bool kKMajorB = true, class Target>
  TCMM_DEVICE void issue(Target& accum, uint32_t a_stage, uint32_t b_stage, bool keep) const {
    constexpr int kLineBytesB = kKMajorB ? kLineBytes : 2 * major_box_rows(C::kOutputColumns);
#pragma unroll
    for (int step = 0; step < kLineBytes / 32; ++step) {
#pragma unroll
      for (int block = 0; block < C::kRowBlocks; ++block) {
        hopper::wgmma<kInput, kKMajorA, kKMajorB>(
            accum[block],
            describe_tile<kKMajorA>(
                a_stage + a_chunk_ + block * kWgmmaRows * kLineBytes / kChunkBytes, step),
            describe_tile<kKMajorB, kLineBytesB>(b_stage + b_chunk_, step), keep || step > 0);
      }
    }
  }

  /// Multiplies the next `count` stages, and leaves the last in flight. Each stage is released once
  /// the next has been issued. Set `in_flight` if an earlier call left a stage in flight.
  template <MmaInput kInput, bool kKMajorA = true, bool kKMajorB = true, class Target>
  TCMM_DEVICE void issue_stages(Target& accum, int count, int keep, int in_flight = 0) {
    issue_stages<kInput, kKMajorA, kKMajorB>(accum, count, keep, in_flight,
                                             [&] { loader_.prepare_stage(params_, ring_); });
  }

  /// The same, with a `prepare` that rewrites each stage before it is multiplied.
  template <MmaInput kInput, bool kKMajorA = true, bool kKMajorB = true, class Target,
            class Prepare>
  TCMM_DEVICE void issue_stages(Target& accum, int count, int keep, int in_flight,
                                Prepare prepare) {
    if constexpr (C::kSwaps) {
      issue_by_height<kInput, kKMajorB, C::kGrouped ? kRowStep : kFewestSwappedRows, C::kTileM>(
          accum, count, keep, in_flight, prepare);
    } else {
      walk(count, keep, in_flight, prepare, [&](bool adds) {
        issue<kInput, kKMajorA, kKMajorB>(accum, ring_.chunks(), ring_.chunks(), adds);
      });
    }
  }

  /// Waits for the stage in flight, and releases it.
  template <class Target>
  TCMM_DEVICE void complete(Target& accum) {
    wait_for_wgmma<0>();
    pin_all(accum);
    loader_.release(ring_, in_flight_, true);
  }

 private:
  static constexpr int kRowStep = C::kGrouped ? kFittedRowStep : kSwappedRowStep;

  template <class Prepare, class IssueStage>
  TCMM_DEVICE void walk(int count, int keep, int in_flight, Prepare prepare,
                        IssueStage issue_stage) {
    ring_.walk(count, [&] {
      ring_.wait_until_full();
      prepare();
      begin_wgmma_group();
      issue_stage(keep);
      commit_wgmma_group();
      wait_for_wgmma<1>();
      loader_.release(ring_, cuda::std::exchange(in_flight_, ring_.ticket()), in_flight);
      keep = in_flight = 1;
    });
  }

  /// An instruction's width is fixed, so each height of a swapped tile has a loop of its own. This
  /// finds it by bisection.
  template <MmaInput kInput, bool kKMajorB, int kLowest, int kTallest, class Prepare>
  TCMM_DEVICE void issue_by_height(typename C::Accumulators& accum, int count, int keep,
                                   int in_flight, Prepare prepare) {
    constexpr int kMiddle = (kLowest + kTallest) / 2 / kRowStep * kRowStep;
    if constexpr (kLowest == kTallest) {
      walk(count, keep, in_flight, prepare,
           [&](bool adds) { issue_swapped<kInput, kKMajorB, kLowest>(accum, adds); });
    } else if ((C::kGrouped ? fitted_height_ : params_.tile_rows) <= kMiddle) {
      issue_by_height<kInput, kKMajorB, kLowest, kMiddle>(accum, count, keep, in_flight, prepare);
    } else {
      issue_by_height<kInput, kKMajorB, kMiddle + kRowStep, kTallest>(accum, count, keep, in_flight,
                                                                      prepare);
    }
  }

  template <MmaInput kInput, bool kKMajorB, int kRows>
  TCMM_DEVICE void issue_swapped(typename C::Accumulators& accum, bool keep) const {
#pragma unroll
    for (int step = 0; step < kLineBytes / 32; ++step) {
#pragma unroll
      for (int block = 0; block < C::kRowBlocks; ++block) {
        hopper::wgmma<kInput, kKMajorB, true>(
            *reinterpret_cast<float (*)[kRows / 2]>(accum[block]),
            describe_tile<kKMajorB>(
                ring_.chunks() + b_chunk_ + block * kWgmmaRows * kLineBytes / kChunkBytes, step),
            describe_tile<true>(ring_.chunks() + a_chunk_, step), keep || step > 0);
      }
    }
  }

  const Params& params_;
  Ring ring_;
  LoaderOf<C> loader_;
  uint32_t a_chunk_;  ///< Where A lies in the first stage, in 16-byte units
  uint32_t b_chunk_;
  Ring::Ticket in_flight_ = 0;
  int fitted_height_ = 0;
};

}  // namespace tcmm::wgmma
