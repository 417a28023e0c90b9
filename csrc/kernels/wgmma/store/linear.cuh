#pragma once

#include "kernels/wgmma/math/line_scales.cuh"
#include "kernels/wgmma/store/general.cuh"
#include "kernels/wgmma/store/register_store.cuh"

namespace tcmm::wgmma {

/// alpha, a bias and a tile input in registers. Any other epilogue takes the general store.
template <class C>
class TileStore<Store::Linear, C> {
 public:
  TCMM_DEVICE TileStore(const Params& params, Staging staging)
      : params_(params), staging_(staging), fast_(params, staging) {}

  TCMM_DEVICE void prepare(const Position& at) {
    write_held();
    fast_.fetch_bias(at);
  }

  TCMM_DEVICE void prefetch(const Position& at) { fast_.prefetch(at); }

  /// Tells the compiler that `prepare` has run, which frees the held boxes' registers.
  TCMM_DEVICE void forget_held() {
    holding_ = false;
    held_origin_ = {};
#pragma unroll
    for (int i = 0; i < kHeldBoxes * Fast::Writer::kPairs; ++i)
      asm("" : "=r"(held_[i / Fast::Writer::kPairs][i % Fast::Writer::kPairs]));
  }

  TCMM_DEVICE void store(typename C::Accumulators& accum, const Position& at) {
    if constexpr (C::kMath == Math::ScaledFp16) undo_copy_scales<C>(params_, at, accum);
    if (C::store_path(params_) != StorePath::General) return store_from_registers(accum, at);
    store_by_strips<C>(accum, params_, staging_.address(params_), at);
  }

  TCMM_DEVICE void drain() {
    write_held();
    fast_.drain();
  }

 private:
  using Fast = RegisterStore<C>;
  using Pairs = typename Fast::Pairs;

  /// Boxes that would have to wait for a buffer stay in registers until the next tile is under way.
  /// Ping-pong hides that wait anyway, and promotion leaves no registers for them.
  static constexpr int kHeldBoxes =
      C::kRowBlocks > 1 || !C::kWritesHalves || C::kMath == Math::Fp8
          ? 0
          : std::max(Fast::kBoxes - Fast::Writer::Halves::kBuffers, 0);
  static constexpr int kPromptBoxes = Fast::kBoxes - kHeldBoxes;

  TCMM_DEVICE void store_from_registers(typename C::Accumulators& accum, const Position& at) {
    if (at.row >= params_.gemm.output.m) return;
    fast_.scale_and_add(accum, at);
    if (C::writes_floats(params_)) return fast_.write_floats(accum, at);
    if constexpr (C::kRowBlocks > 1) {
      write_box_by_box(accum, at);
    } else {
      write_halves(accum[0], {at.col, at.row, at.batch});
    }
  }

  TCMM_DEVICE void write_box_by_box(const typename C::Accumulators& accum, const Position& at) {
#pragma unroll
    for (int i = 0; i < C::kRowBlocks * Fast::kBoxes; ++i) {
      const int box = i % Fast::kBoxes;
      const Box origin{at.col, at.row + i / Fast::kBoxes * kWgmmaRows, at.batch};
      Pairs pairs;
      fast_.round_to_pairs(&accum[i / Fast::kBoxes][box * Fast::kValuesPerBox], pairs);
      fast_.by_tma() ? fast_.write_by_tma(kOut, origin, box, pairs)
                     : fast_.write_unaligned(origin, box, pairs);
    }
  }

  TCMM_DEVICE void write_halves(const float* values, const Box& origin) {
    Pairs prompt[kPromptBoxes];
    round_boxes<kPromptBoxes>(values, prompt);
    write_boxes<0, kPromptBoxes>(origin, prompt);
    round_boxes<kHeldBoxes>(values + kPromptBoxes * Fast::kValuesPerBox, held_);
    holding_ = true;
    held_origin_ = origin;
  }

  template <int kCount>
  TCMM_DEVICE void round_boxes(const float* values, Pairs* boxes) const {
    const auto round_to = [&]<class Half>(Half) {
      constexpr int kPairs = Fast::Writer::kPairs;
#pragma unroll
      for (int i = 0; i < kCount * kPairs; ++i)
        boxes[i / kPairs][i % kPairs] = pack<Half>(values[2 * i], values[2 * i + 1]);
    };
    params_.gemm.output.matrix.dtype == Dtype::BF16 ? round_to(__nv_bfloat16{})
                                                    : round_to(__half{});
  }

  TCMM_DEVICE void write_held() {
    if (kHeldBoxes > 0 && cuda::std::exchange(holding_, false))
      write_boxes<kPromptBoxes, kHeldBoxes>(held_origin_, held_);
  }

  template <int kFirst, int kCount>
  TCMM_DEVICE void write_boxes(const Box& origin, const Pairs* boxes) {
    if (fast_.by_tma()) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) fast_.write_by_tma(kOut, origin, kFirst + i, boxes[i]);
    } else {
#pragma unroll
      for (int i = 0; i < kCount; ++i) fast_.write_unaligned(origin, kFirst + i, boxes[i]);
    }
  }

  const Params& params_;
  Staging staging_;
  Fast fast_;
  Pairs held_[std::max(kHeldBoxes, 1)] = {};
  Box held_origin_{};
  bool holding_ = false;
};

}  // namespace tcmm::wgmma
