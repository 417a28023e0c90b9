#pragma once

#include "kernels/wgmma/store/box_writer.cuh"
#include "kernels/wgmma/store/saved_inputs.cuh"

namespace tcmm::wgmma {

/// The epilogue of core/slope.h. The product is rounded first, which frees half of its registers.
template <class C>
class TileStore<Store::Sloping, C> {
 public:
  TCMM_DEVICE TileStore(const Params& params, Staging staging)
      : params_(params),
        slope_(params.slope),
        output_(params.gemm.output),
        inputs_(params, staging),
        writer_(staging.address(params), params.store_policy) {}

  TCMM_DEVICE void prepare(const Position& at) const { inputs_.begin(at); }

  TCMM_DEVICE void store(typename C::Accumulators& accum, const Position& at) {
    Pairs products[kBoxes];
    is_bfloat() ? round_and_clear<__nv_bfloat16>(accum, products)
                : round_and_clear<__half>(accum, products);
    visit_activation(slope_.activation, [&]<class Function>(Function) {
      visit_bits<2>((slope_.up != nullptr ? 1 : 0) | (is_bfloat() ? 2 : 0),
                    [&](auto bits) __attribute__((always_inline)) {
                      finish<Function, (bits & 1) != 0, (bits & 2) != 0>(products, at);
                    });
    });
  }

  TCMM_DEVICE void drain() const { writer_.drain(); }

 private:
  using Inputs = SavedInputs<C>;
  using Layout = typename Inputs::Layout;
  using Pairs = typename Inputs::Pairs;
  static_assert(C::kTileM == 128);

  static constexpr int kBoxes = Inputs::kBoxes;
  static constexpr int kPairs = Layout::kValues / 2;
  static constexpr int kLanesPerRow = 4;
  static constexpr int kColumnsPerLane = Layout::kColumns / kLanesPerRow;

  TCMM_DEVICE bool is_bfloat() const { return output_.matrix.dtype == Dtype::BF16; }

  /// The next tile's wgmma ignores the accumulators, but the compiler would keep their registers.
  template <class Half>
  static TCMM_DEVICE void round_and_clear(typename C::Accumulators& accum, Pairs (&pairs)[kBoxes]) {
#pragma unroll
    for (int box = 0; box < kBoxes; ++box) {
      float* values = &accum[box % C::kRowBlocks][box / C::kRowBlocks * Layout::kValues];
#pragma unroll
      for (int i = 0; i < kPairs; ++i) {
        pairs[box][i] = pack<Half>(values[2 * i], values[2 * i + 1]);
        values[2 * i] = values[2 * i + 1] = 0;
      }
    }
  }

  /// A loop, so that an activation's long code is emitted only once. The boxes that are left move
  /// forward through the registers, so that no branch is needed to pick one.
  template <class Function, bool kGated, bool kBfloat>
  TCMM_DEVICE void finish(Pairs (&products)[kBoxes], const Position& at) {
    const Layout layout{lane_index_here()};
    Pairs z = {};
    Pairs up = {};
    float sums[kColumnsPerLane] = {};
#pragma unroll 1
    for (uint32_t box = 0; box < kBoxes; ++box) {
      const Box corner = Inputs::box_at(at, box);
      inputs_.template take<kGated>(at, box, layout, z, up);
      // Rows past M may hold anything, which must not reach the sums.
      const int rows_left = output_.m - corner.outer - layout.lane / kLanesPerRow;
      Pairs product;
#pragma unroll
      for (int i = 0; i < kPairs; ++i) {
        product[i] = rows_left > i % 2 * 8 ? products[0][i] : 0;
#pragma unroll
        for (int next = 1; next < kBoxes; ++next) products[next - 1][i] = products[next][i];
      }
      differentiate<Function, kGated, kBfloat>(product, z, up, sums);
      writer_.write_by_tma(params_.output_maps[kOut], corner, z, true);
      if (kGated) writer_.write_by_tma(params_.output_maps[kUpGradient], corner, up, true);
      if (box % C::kRowBlocks == C::kRowBlocks - 1 && slope_.partial_sums != nullptr)
        write_sums(sums, at.row, corner.inner, layout.lane);
    }
  }

  /// Replaces z, and a gate's `up`, with their gradients. The arithmetic is that of
  /// kernels/gate_backward, so that both give the same bits.
  template <class Function, bool kGated, bool kBfloat>
  static TCMM_DEVICE void differentiate(const Pairs& product, Pairs& zs, Pairs& ups,
                                        float (&sums)[kColumnsPerLane]) {
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      float2 grad = unpack(kBfloat, product[i]);
      const float2 z = unpack(kBfloat, zs[i]);
      if constexpr (kGated) {
        const float2 up = unpack(kBfloat, ups[i]);
        ups[i] = pack(kBfloat, multiply(grad.x, Function::value(z.x)),
                      multiply(grad.y, Function::value(z.y)));
        grad = {multiply(grad.x, up.x), multiply(grad.y, up.y)};
      }
      grad = {Function::times_slope(grad.x, z.x), Function::times_slope(grad.y, z.y)};
      zs[i] = pack(kBfloat, grad.x, grad.y);
      sums[i / 2 * 2] += grad.x;
      sums[i / 2 * 2 + 1] += grad.y;
    }
  }

  /// Two lanes each add up half of the columns that both have, until lane l has 2 l and 2 l + 1.
  template <int kHalf>
  static TCMM_DEVICE void add_over_rows(float (&sums)[kColumnsPerLane], int lane) {
    constexpr int kDistance = kHalf / 2 * kLanesPerRow;
    const bool is_upper = (lane & kDistance) != 0;
#pragma unroll
    for (int i = 0; i < kHalf; ++i) {
      const float left = sums[i];
      const float right = sums[i + kHalf];
      sums[i] = (is_upper ? right : left) +
                __shfl_xor_sync(kAllLanes, is_upper ? left : right, kDistance);
    }
    if constexpr (kHalf > 2) add_over_rows<kHalf / 2>(sums, lane);
  }

  /// Writes the warp's sums of a box's columns, and starts them again. A warp whose rows are all
  /// past M still writes its zeros, unless multicast has put the whole tile there.
  TCMM_DEVICE void write_sums(float (&sums)[kColumnsPerLane], int warp_row, int box_column,
                              int lane) const {
    add_over_rows<kColumnsPerLane / 2>(sums, lane);
    const int row = warp_row / C::kTileM * 4 + warp_row % C::kTileM / kStoreBoxRows;
    const int col = box_column + 2 * lane;
    if (row < partial_sum_rows(output_.m) && col < output_.n)
      *reinterpret_cast<float2*>(slope_.partial_sums + int64_t{row} * output_.n + col) = {sums[0],
                                                                                          sums[1]};
#pragma unroll
    for (float& sum : sums) sum = 0;
  }

  const Params& params_;
  const Slope& slope_;
  const Output& output_;
  Inputs inputs_;
  BoxWriter<C::kTileN> writer_;
};

}  // namespace tcmm::wgmma
