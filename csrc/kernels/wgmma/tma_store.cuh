#pragma once

#include "device/epilogue.cuh"
#include "device/hopper/tma.cuh"
#include "kernels/wgmma/shape.cuh"

namespace tcmm::wgmma {

/// The fast way out for an aligned half-precision output. The epilogue runs on the accumulators as
/// they lie, in the order and with the roundings of `finish_column`. Each warp then stores its own
/// 16 rows through its own buffers, so no warp waits for another.
template <class S>
class TmaStore {
 public:
  TCMM_DEVICE TmaStore(const Params& params, uint32_t staging)
      : params_(params), output_(params.product.output), staging_(staging) {}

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
      if (output_.epilogue.preactivation.present()) store(params_.preactivation_map, origin, sums);
      if (S::kGated && params_.keeps_up_product) {
        store<S::kGated ? kSums : 0>(params_.up_product_map, origin, sums);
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
    store(params_.out_map, origin, sums);
  }

  /// Must be called before the block exits.
  TCMM_DEVICE void drain() {
    store_held();
    if (lane_index() == 0) wait_for_store_sources<0>();
  }

 private:
  static constexpr int kSums = S::kOutputColumns / 2;
  static constexpr int kBiasRegisters = ceil_div(S::kOutputColumns, kWarpSize);
  static constexpr int kBoxColumns = store_box_columns(S::kOutputColumns);
  static constexpr int kBoxLineBytes = 2 * kBoxColumns;
  static constexpr int kBoxBytes = kStoreBoxRows * kBoxLineBytes;
  static constexpr int kPairsPerBox = kBoxColumns / 4;
  static constexpr int kBoxesAcross = S::kOutputColumns / kBoxColumns;
  static constexpr int kBoxes = S::kRowBlocks * kBoxesAcross;
  static constexpr int kBuffers = kStagingBytesPerWarp / kBoxBytes;

  /// Boxes that would have to wait for a buffer stay in registers until the next tile is under
  /// way. Consumers that take turns can afford to wait.
  static constexpr int kHeldBoxes =
      S::kTurns || S::kActivating ? 0 : std::max(kBoxes - kBuffers, 0);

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
  TCMM_DEVICE void store(const CUtensorMap& map, const Box& origin, const typename S::Sums& sums) {
#pragma unroll
    for (int box = 0; box < kBoxes; ++box) {
      const float* values = &sums[box / kBoxesAcross][kFirstSum + box % kBoxesAcross * kBoxColumns / 2];
      if (box < kBoxes - kHeldBoxes) {
        uint32_t pairs[kPairsPerBox];
        round_to_pairs(values, pairs);
        emit(map, origin, box, pairs);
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
      emit(params_.out_map, held_origin_, kBoxes - kHeldBoxes + i, held_[i]);
    }
  }

  TCMM_DEVICE void round_to_pairs(const float* values, uint32_t (&pairs)[kPairsPerBox]) const {
    if (output_.matrix.dtype == Dtype::BF16) {
#pragma unroll
      for (int i = 0; i < kPairsPerBox; ++i) pairs[i] = pack<__nv_bfloat16>(values[2 * i], values[2 * i + 1]);
    } else {
#pragma unroll
      for (int i = 0; i < kPairsPerBox; ++i) pairs[i] = pack<__half>(values[2 * i], values[2 * i + 1]);
    }
  }

  TCMM_DEVICE void emit(const CUtensorMap& map, Box box, int index,
                        const uint32_t (&pairs)[kPairsPerBox]) {
    const int lane = lane_index();
    const uint32_t buffer = staging_ + next_buffer_ * kBoxBytes;
    next_buffer_ = (next_buffer_ + 1) % kBuffers;
    if (lane == 0) wait_for_store_sources<kBuffers - 1>();
    __syncwarp();
    const uint32_t line = lane % kStoreBoxRows * kBoxLineBytes;
    const uint32_t swizzle = line / 128 % (kBoxLineBytes / kChunkBytes);
#pragma unroll
    for (int i = 0; i < kPairsPerBox / 4; ++i) {
      const uint32_t chunk = 2 * i + lane / kStoreBoxRows;
      store_matrices(buffer + line + (chunk ^ swizzle) * kChunkBytes, &pairs[4 * i]);
    }
    fence_for_tma();
    __syncwarp();
    box.inner += index % kBoxesAcross * kBoxColumns;
    box.outer += index / kBoxesAcross * kWgmmaRows;
    if (lane == 0) store_box(map, box, buffer);
  }

  const Params& params_;
  const Output& output_;
  uint32_t staging_;
  uint32_t next_buffer_ = 0;
  float bias_[kBiasRegisters] = {};  ///< Lane l holds columns l, l + 32, ...
  uint32_t held_[std::max(kHeldBoxes, 1)][kPairsPerBox] = {};
  Box held_origin_{};
  bool holding_ = false;
};

}  // namespace tcmm::wgmma
