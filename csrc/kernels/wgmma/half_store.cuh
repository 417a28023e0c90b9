#pragma once

#include "device/epilogue.cuh"
#include "kernels/wgmma/box_writer.cuh"

namespace tcmm::wgmma {

/// The fast way out for a half-precision output. The epilogue runs on the accumulators as they
/// lie, in the order and with the roundings of `finish_column`.
template <class S>
class HalfStore {
 public:
  TCMM_DEVICE HalfStore(const Params& params, char* staging)
      : params_(params), output_(params.product.output), writer_(staging) {}

  /// Work for while the tensor cores are busy with the tile at `at`.
  TCMM_DEVICE void prepare(const Position& at) {
    store_held();
    if (!params_.scales_or_shifts) return;
    const Matrix& bias = output_.epilogue.addend;
    if (!bias.present()) return;
    visit_element_type<float>(bias.dtype, [&]<class T>(T) {
      T loaded[kBiasRegisters];
#pragma unroll
      for (int i = 0; i < kBiasRegisters; ++i) {
        const int col = at.col + i * kWarpSize + lane_index();
        loaded[i] = col < output_.n ? elements<T>(bias)[bias.offset(at.batch, 0, col)] : T{};
      }
#pragma unroll
      for (int i = 0; i < kBiasRegisters; ++i) bias_[i] = static_cast<float>(loaded[i]);
    });
  }

  /// `at` is the first row of this warp.
  TCMM_DEVICE void finish(typename S::Sums& sums, const Position& at) {
    if (at.row >= output_.m) return;
    const Box origin{at.col, at.row, at.batch};
    if (params_.scales_or_shifts) scale_and_shift(sums);
    if constexpr (S::kActivating) {
      if (output_.epilogue.preactivation.present()) store(kPreactivation, origin, sums);
      if (S::kGated && params_.keeps_up_product) {
        store<S::kGated ? kSums : 0>(kUpProduct, origin, sums);
      }
#pragma unroll
      for (auto& block : sums) {
        activate(output_.epilogue.activation, block, kSums);
        if constexpr (S::kGated) {
#pragma unroll
          for (int i = 0; i < kSums; ++i) block[i] = multiply(block[i], block[kSums + i]);
        }
      }
    }
    store(kOut, origin, sums);
  }

  /// Must be called before the block exits.
  TCMM_DEVICE void drain() {
    store_held();
    writer_.drain();
  }

 private:
  static constexpr int kSums = S::kOutputColumns / 2;
  static constexpr int kBiasRegisters = ceil_div(S::kOutputColumns, kWarpSize);
  static constexpr int kBoxColumns = store_box_columns(S::kOutputColumns);
  using Writer = BoxWriter<kBoxColumns>;
  static constexpr int kPairsPerBox = Writer::kPairs;
  static constexpr int kBoxesAcross = S::kOutputColumns / kBoxColumns;
  static constexpr int kBoxes = S::kRowBlocks * kBoxesAcross;

  /// Boxes that would have to wait for a buffer stay in registers until the next tile is under
  /// way. Consumers that take turns can afford to wait.
  static constexpr int kHeldBoxes =
      S::kTurns || S::kActivating ? 0 : std::max(kBoxes - Writer::kBuffers, 0);

  TCMM_DEVICE void scale_and_shift(typename S::Sums& sums) const {
    const Epilogue& epilogue = output_.epilogue;
    if (!epilogue.alpha.is_one()) {
      const float alpha = value_of<float>(epilogue.alpha);
#pragma unroll
      for (auto& block : sums) {
#pragma unroll
        for (int i = 0; i < kSums; ++i) block[i] = multiply(alpha, block[i]);
      }
    }
    if (!epilogue.addend.present()) return;
    const float beta = value_of<float>(epilogue.beta);
#pragma unroll
    for (int group = 0; group < kSums / 4; ++group) {
#pragma unroll
      for (int odd = 0; odd < 2; ++odd) {
        const int holder = group % 4 * 8 + lane_index() % 4 * 2 + odd;
        const float bias = __shfl_sync(kAllLanes, bias_[group / 4], holder);
#pragma unroll
        for (auto& block : sums) {
          block[4 * group + odd] = multiply_add(beta, bias, block[4 * group + odd]);
          block[4 * group + odd + 2] = multiply_add(beta, bias, block[4 * group + odd + 2]);
        }
      }
    }
  }

  template <int kFirstSum = 0>
  TCMM_DEVICE void store(OutputMap target, const Box& origin, const typename S::Sums& sums) {
#pragma unroll
    for (int box = 0; box < kBoxes; ++box) {
      const float* values =
          &sums[box / kBoxesAcross][kFirstSum + box % kBoxesAcross * kBoxColumns / 2];
      if (box < kBoxes - kHeldBoxes) {
        uint32_t pairs[kPairsPerBox];
        round_to_pairs(values, pairs);
        emit(target, origin, box, pairs);
      } else {
        round_to_pairs(values, held_[box - (kBoxes - kHeldBoxes)]);
      }
    }
    held_origin_ = origin;
    holding_ = kHeldBoxes > 0;
  }

  TCMM_DEVICE void store_held() {
    if (!holding_) return;
    holding_ = false;
#pragma unroll
    for (int i = 0; i < kHeldBoxes; ++i) {
      emit(kOut, held_origin_, kBoxes - kHeldBoxes + i, held_[i]);
    }
  }

  TCMM_DEVICE void round_to_pairs(const float* values, uint32_t (&pairs)[kPairsPerBox]) const {
    if (output_.matrix.dtype == Dtype::BF16) {
#pragma unroll
      for (int i = 0; i < kPairsPerBox; ++i)
        pairs[i] = pack<__nv_bfloat16>(values[2 * i], values[2 * i + 1]);
    } else {
#pragma unroll
      for (int i = 0; i < kPairsPerBox; ++i)
        pairs[i] = pack<__half>(values[2 * i], values[2 * i + 1]);
    }
  }

  TCMM_DEVICE void emit(OutputMap target, Box box, int index,
                        const uint32_t (&pairs)[kPairsPerBox]) {
    box.inner += index % kBoxesAcross * kBoxColumns;
    box.outer += index / kBoxesAcross * kWgmmaRows;
    // The planner sends an unaligned output this way only if it is the only one.
    if (target != kOut || params_.stores_by_tma) {
      writer_.write_by_tma(params_.output_maps[target], box, pairs);
    } else {
      writer_.write_unaligned(output_, box, pairs, index % kBoxesAcross == 0,
                              (index + 1) % kBoxesAcross == 0);
    }
  }

  const Params& params_;
  const Output& output_;
  Writer writer_;
  float bias_[kBiasRegisters] = {};  ///< Lane l holds columns l, l + 32, ...
  uint32_t held_[std::max(kHeldBoxes, 1)][kPairsPerBox] = {};
  Box held_origin_{};
  bool holding_ = false;
};

}  // namespace tcmm::wgmma
