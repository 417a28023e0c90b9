#pragma once

#include "device/epilogue.cuh"
#include "kernels/wgmma/traits.cuh"

namespace tcmm::wgmma {

/// Loads every `step`th column from `col`. Converting them here would wait for the loads.
template <int kCount>
TCMM_DEVICE void fetch_bias(const Output& output, const BatchIndex& batch, int col, int step,
                            uint32_t (&bits)[kCount]) {
  const Matrix& bias = output.epilogue.addend;
  const auto fetch_as = [&]<class Bits>(Bits) {
    const Bits* source = elements<Bits>(bias) + bias.offset(batch, 0, col);
#pragma unroll
    for (int i = 0; i < kCount; ++i, step_by(source, step * bias.col_stride))
      bits[i] = col + i * step < output.n ? *source : 0;
  };
  bias.dtype == Dtype::F32 ? fetch_as(uint32_t{}) : fetch_as(uint16_t{});
}

TCMM_DEVICE float widen_bias(uint32_t bits, Dtype dtype) {
  const float from_half = __half2float(__ushort_as_half(bits));
  return dtype == Dtype::F16 ? from_half : __uint_as_float(bits << (dtype == Dtype::BF16 ? 16 : 0));
}

/// A tile's bias. Lane l loads columns l, l + 32 and so on during the mainloop, and shuffles hand
/// them to the lanes that need them.
template <class C>
class Bias {
 public:
  TCMM_DEVICE void fetch(const Output& output, const Position& at) {
    fetch_bias(output, at.batch, at.col + lane_index(), kWarpSize, bits_);
  }

  TCMM_DEVICE void add_to(typename C::Accumulators& accum, const Epilogue& epilogue) const {
    const float beta = value_of<float>(epilogue.beta);
#pragma unroll
    for (int group = 0; group < C::kOutputColumns / 8; ++group) {
      const float mine = widen_bias(bits_[group / 4], epilogue.addend.dtype);
#pragma unroll
      for (int odd = 0; odd < 2; ++odd) {
        const float bias = __shfl_sync(kAllLanes, mine, group % 4 * 8 + lane_index() % 4 * 2 + odd);
#pragma unroll
        for (int i = 0; i < C::kRowBlocks; ++i) {  // nvcc may fail to unroll a range-for here
          auto& block = accum[i];
          block[4 * group + odd] = multiply_add(beta, bias, block[4 * group + odd]);
          block[4 * group + odd + 2] = multiply_add(beta, bias, block[4 * group + odd + 2]);
        }
      }
    }
  }

 private:
  static constexpr int kRegisters = ceil_div(C::kOutputColumns, kWarpSize);

  uint32_t bits_[kRegisters] = {};
};

}  // namespace tcmm::wgmma
