#pragma once

#include "device/epilogue.cuh"
#include "kernels/wgmma/bias.cuh"
#include "kernels/wgmma/box_writer.cuh"

namespace tcmm::wgmma {

/// The fast way out for a half-precision output. The epilogue runs on the accumulators as they
/// lie, in the order and with the roundings of `finish_column`. A warp has no other to hide its
/// latency, so that a branch costs as much as twenty other instructions.
template <class S>
class HalfStore {
 public:
  TCMM_DEVICE HalfStore(const Params& params, char* staging)
      : params_(params), output_(params.product.output), writer_(staging, params.store_policy) {}

  /// Work for while the tensor cores are busy.
  TCMM_DEVICE void prepare(const Position& at) {
    store_held();
    if (params_.has_bias) bias_.fetch(output_, at);
  }

  /// `at` is the first row of this warp.
  TCMM_DEVICE void finish(typename S::Sums& sums, const Position& at) {
    if (at.row >= output_.m) return;
    if (!output_.epilogue.alpha.is_one) scale(sums);
    if (params_.has_bias) bias_.add_to(sums, output_.epilogue);
    Box origin{at.col, at.row, at.batch};
    if constexpr (S::kActivating) {
      // Each block of rows moves into the registers of the first, so that one copy of the code
      // serves both.
#pragma unroll 1
      for (int block = 0; block < S::kRowBlocks; ++block, origin.outer += kWgmmaRows) {
        activate_and_store(sums[0], origin);
#pragma unroll
        for (int i = 0; i < S::kTileN / 2; ++i) sums[0][i] = sums[S::kRowBlocks - 1][i];
      }
    } else {
      store(sums[0], origin);
    }
  }

  /// Must be called before the block exits.
  TCMM_DEVICE void drain() {
    store_held();
    writer_.drain();
  }

 private:
  static_assert(S::kRowBlocks <= (S::kActivating ? 2 : 1));
  static constexpr int kSums = S::kOutputColumns / 2;
  static constexpr int kBoxColumns = store_box_columns(S::kOutputColumns);
  static constexpr int kBoxes = S::kOutputColumns / kBoxColumns;
  static constexpr int kSumsPerBox = kSums / kBoxes;
  using Writer = BoxWriter<kBoxColumns>;
  using Pairs = uint32_t[Writer::kPairs];

  /// Boxes that would have to wait for a buffer stay in registers until the next tile is under way.
  static constexpr int kHeldBoxes = S::kActivating ? 0 : std::max(kBoxes - Writer::kBuffers, 0);
  static constexpr int kPromptBoxes = kBoxes - kHeldBoxes;

  TCMM_DEVICE void scale(typename S::Sums& sums) const {
    const float alpha = value_of<float>(output_.epilogue.alpha);
#pragma unroll
    for (auto& block : sums) {
#pragma unroll
      for (int i = 0; i < kSums; ++i) block[i] = multiply(alpha, block[i]);
    }
  }

  /// Each box leaves while the next is activated. Results replace their sums, for want of
  /// registers.
  TCMM_DEVICE void activate_and_store(float* sums, const Box& origin) {
    if (output_.epilogue.preactivation.present()) keep(kPreactivation, sums, origin);
    if (S::kGated && params_.keeps_up_product) keep(kUpProduct, sums + kSums, origin);
    visit_activation(output_.epilogue.activation, [&]<class Function>(Function) {
#pragma unroll
      for (int box = 0; box < kBoxes; ++box) {
        float* values = sums + box * kSumsPerBox;
#pragma unroll
        for (int i = 0; i < kSumsPerBox; ++i) {
          values[i] = Function::value(values[i]);
          if constexpr (S::kGated) values[i] = multiply(values[i], values[kSums + i]);
        }
        Pairs pairs;
        round_to_pairs(values, pairs);
        write_by_tma(kOut, origin, box, pairs, by_tma());
      }
    });
    if (by_tma()) return;
#pragma unroll
    for (int box = 0; box < kBoxes; ++box) {
      Pairs pairs;
      round_to_pairs(sums + box * kSumsPerBox, pairs);
      write_unaligned(origin, box, pairs);
    }
  }

  /// The planner sends further outputs this way only if all are aligned.
  TCMM_DEVICE void keep(OutputMap target, const float* sums, const Box& origin) {
#pragma unroll
    for (int box = 0; box < kBoxes; ++box) {
      Pairs pairs;
      round_to_pairs(sums + box * kSumsPerBox, pairs);
      write_by_tma(target, origin, box, pairs);
    }
  }

  TCMM_DEVICE void store(const float* sums, const Box& origin) {
    Pairs prompt[kPromptBoxes];
    const auto round_all = [&]<class Half>(Half) {
#pragma unroll
      for (int i = 0; i < kSums / 2; ++i) {
        const int box = i / Writer::kPairs;
        (box < kPromptBoxes ? prompt[box] : held_[box - kPromptBoxes])[i % Writer::kPairs] =
            pack<Half>(sums[2 * i], sums[2 * i + 1]);
      }
    };
    output_.matrix.dtype == Dtype::BF16 ? round_all(__nv_bfloat16{}) : round_all(__half{});
    write_boxes<0, kPromptBoxes>(origin, prompt);
    held_origin_ = origin;
    holding_ = true;
  }

  TCMM_DEVICE void store_held() {
    if (kHeldBoxes > 0 && cuda::std::exchange(holding_, false))
      write_boxes<kPromptBoxes, kHeldBoxes>(held_origin_, held_);
  }

  TCMM_DEVICE void round_to_pairs(const float* values, Pairs& pairs) const {
#pragma unroll
    for (int i = 0; i < Writer::kPairs; ++i)
      pairs[i] = pack(output_.matrix.dtype == Dtype::BF16, values[2 * i], values[2 * i + 1]);
  }

  TCMM_DEVICE bool by_tma() const { return params_.way_out == WayOut::Tma; }

  static TCMM_DEVICE Box box_at(Box origin, int box) {
    origin.inner += box * kBoxColumns;
    return origin;
  }

  TCMM_DEVICE void write_by_tma(OutputMap target, const Box& origin, int box, const Pairs& pairs,
                                bool wanted = true) {
    writer_.write_by_tma(params_.output_maps[target], box_at(origin, box), pairs, wanted);
  }

  TCMM_DEVICE void write_unaligned(const Box& origin, int box, const Pairs& pairs) {
    writer_.write_unaligned(output_, box_at(origin, box), pairs, box == 0, box == kBoxes - 1);
  }

  template <int kFirst, int kCount>
  TCMM_DEVICE void write_boxes(const Box& origin, const Pairs* boxes) {
    if (by_tma()) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) write_by_tma(kOut, origin, kFirst + i, boxes[i]);
    } else {
#pragma unroll
      for (int i = 0; i < kCount; ++i) write_unaligned(origin, kFirst + i, boxes[i]);
    }
  }

  const Params& params_;
  const Output& output_;
  Writer writer_;
  Bias<S> bias_;
  Pairs held_[std::max(kHeldBoxes, 1)] = {};
  Box held_origin_{};
  bool holding_ = false;
};

}  // namespace tcmm::wgmma
