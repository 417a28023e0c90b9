#pragma once

#include "kernels/wgmma/store/register_store.cuh"

namespace tcmm::wgmma {

/// A RegisterStore that applies an activation. The activating, gating and exponential stores are
/// built on it.
template <class C>
class ActivationStore : public RegisterStore<C> {
 public:
  using Base = RegisterStore<C>;
  using Base::Base;

  /// Calls `store(values, origin)` for each 64 rows. The second block moves into the registers of
  /// the first, so that the activations' long code is emitted only once.
  template <class StoreBlock>
  static TCMM_DEVICE void for_each_row_block(typename C::Accumulators& accum, const Position& at,
                                             StoreBlock store) {
    static_assert(C::kRowBlocks <= 2);
    Box origin{at.col, at.row, at.batch};
#pragma unroll 1
    for (int block = 0; block < C::kRowBlocks; ++block, origin.outer += kWgmmaRows) {
      store(accum[0], origin);
#pragma unroll
      for (int i = 0; i < C::kTileN / 2; ++i) accum[0][i] = accum[C::kRowBlocks - 1][i];
    }
  }

  /// Stores `finish(activation(values[i]), values + i)`. Each box is written while the next is
  /// computed, and results replace their inputs because no registers are spare.
  template <class Finish>
  TCMM_DEVICE void activate_and_write(Activation activation, float* values, const Box& origin,
                                      Finish finish) {
    visit_activation(activation, [&]<class Function>(Function) {
#pragma unroll
      for (int box = 0; box < Base::kBoxes; ++box) {
        float* in_box = values + box * Base::kValuesPerBox;
#pragma unroll
        for (int i = 0; i < Base::kValuesPerBox; ++i)
          in_box[i] = finish(Function::value(in_box[i]), in_box + i);
        typename Base::Pairs pairs;
        this->round_to_pairs(in_box, pairs);
        this->write_by_tma(kOut, origin, box, pairs, this->by_tma());
      }
    });
    if (this->by_tma()) return;
#pragma unroll
    for (int box = 0; box < Base::kBoxes; ++box) {
      typename Base::Pairs pairs;
      this->round_to_pairs(values + box * Base::kValuesPerBox, pairs);
      this->write_unaligned(origin, box, pairs);
    }
  }

  /// Writes values that the backward pass needs. The planner picks this store path only if TMA can
  /// write them.
  TCMM_DEVICE void keep(OutputMap target, const float* values, const Box& origin) {
#pragma unroll
    for (int box = 0; box < Base::kBoxes; ++box) {
      typename Base::Pairs pairs;
      this->round_to_pairs(values + box * Base::kValuesPerBox, pairs);
      this->write_by_tma(target, origin, box, pairs);
    }
  }
};

}  // namespace tcmm::wgmma
