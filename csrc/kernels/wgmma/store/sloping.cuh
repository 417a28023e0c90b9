#pragma once

#include "device/epilogue.cuh"
#include "kernels/wgmma/store/box_layout.cuh"

namespace tcmm::wgmma {

/// The epilogue of core/slope.h. Two inputs and two outputs would take too many rounds through the
/// staging buffer by TMA. So only the product passes through it, into a layout in which each lane
/// has 16-byte chunks of rows, and the other matrices move by ordinary loads and stores.
template <class C>
class TileStore<Store::Sloping, C> {
 public:
  TCMM_DEVICE TileStore(const Params& params, Staging staging)
      : params_(params), slope_(params.slope), output_(params.gemm.output), staging_(staging) {}

  /// Brings the inputs into L2 during the mainloop. Each lane takes one of the warp's 32 rows.
  TCMM_DEVICE void prepare(const Position& at) const {
    const int lane = lane_index_here();
    const int row = at.row + lane / kStoreBoxRows * kWgmmaRows + lane % kStoreBoxRows;
#pragma unroll
    for (int box = 0; box < Layout::kAcross; ++box) {
      const Place place = place_at(row, at.col + box * Layout::kColumns);
      prefetch_if(place.inside, address(slope_.z, place));
      prefetch_if(place.inside && slope_.up != nullptr, address(slope_.up, place));
    }
  }

  TCMM_DEVICE void store(typename C::Accumulators& accum, const Position& at) const {
    uint32_t pairs[kBoxes][Layout::kValues / 2];
    round_and_clear(accum, pairs);
    const uint32_t buffer = shared_address(staging_.address(params_));
    Inputs inputs[kChunksPerLane];
#pragma unroll
    for (int i = 0; i < kChunksPerLane; ++i)
      inputs[i] = load(place_of(at, lane_index_here(), 0, i));

    float sums[kChunkValues] = {};
    // A loop, so that the activations' long code is emitted only once.
#pragma unroll 1
    for (int box = 0; box < kBoxes; ++box) {
      const Layout layout{lane_index_here()};
      __syncwarp();  // Every lane has read the previous box
      visit_index<kBoxes>(box, [&](auto fixed) {
#pragma unroll
        for (int group = 0; group < Layout::kValues / 8; ++group)
          store_matrices(layout.line_of_group(buffer, group), &pairs[fixed][4 * group]);
      });
      __syncwarp();
      visit_activation(slope_.activation, [&]<class Function>(Function) {
        visit_bits<2>((slope_.up != nullptr ? 1 : 0) | (is_bfloat() ? 2 : 0), [&](auto bits) {
#pragma unroll
          for (int i = 0; i < kChunksPerLane; ++i) {
            uint32_t product[4];
            load_shared_chunk(
                Layout::at(buffer, row_in_box(layout.lane, i), layout.lane % kLanesPerRow),
                product);
            finish<Function, (bits & 1) != 0, (bits & 2) != 0>(
                product, inputs[i], place_of(at, layout.lane, box, i), sums);
            inputs[i] = load(place_of(at, layout.lane, box + 1, i));
          }
        });
      });
      if (box % C::kRowBlocks == C::kRowBlocks - 1 && slope_.partial_sums != nullptr)
        write_sums(sums, at, layout.lane, box);
    }
  }

  TCMM_DEVICE void drain() const {}

 private:
  using Layout = BoxLayout<2, C::kTileN>;
  static_assert(C::kTileM == 128 && C::kRowBlocks == 2 && Layout::kColumns == 64);

  /// Boxes are numbered down the tile first, so that a column's sum is finished before the next.
  static constexpr int kBoxes = C::kRowBlocks * Layout::kAcross;
  static constexpr int kChunkValues = kChunkBytes / 2;
  static constexpr int kLanesPerRow = Layout::kColumns / kChunkValues;
  static constexpr int kChunksPerLane = kStoreBoxRows * kLanesPerRow / kWarpSize;

  /// A chunk of the output. N is a multiple of a chunk, so none is partly inside.
  struct Place {
    int64_t offset;
    bool inside;
  };

  struct Inputs {
    uint32_t z[4];
    uint32_t up[4];
  };

  static TCMM_DEVICE int row_in_box(int lane, int chunk) {
    return chunk * (kWarpSize / kLanesPerRow) + lane / kLanesPerRow;
  }

  static TCMM_DEVICE int column_of(const Position& at, int lane, int box) {
    return at.col + box / C::kRowBlocks * Layout::kColumns + lane % kLanesPerRow * kChunkValues;
  }

  TCMM_DEVICE Place place_at(int row, int col) const {
    return {int64_t{row} * output_.n + col, row < output_.m && col < output_.n};
  }

  /// The box after the last is outside.
  TCMM_DEVICE Place place_of(const Position& at, int lane, int box, int chunk) const {
    const int row = at.row + box % C::kRowBlocks * kWgmmaRows + row_in_box(lane, chunk);
    const Place place = place_at(row, column_of(at, lane, box));
    return {place.offset, place.inside && box < kBoxes};
  }

  static TCMM_DEVICE uint16_t* address(const void* matrix, Place place) {
    return static_cast<uint16_t*>(const_cast<void*>(matrix)) + place.offset;
  }

  TCMM_DEVICE bool is_bfloat() const { return output_.matrix.dtype == Dtype::BF16; }

  /// The next tile's wgmma ignores the accumulators, but the compiler would keep their registers.
  TCMM_DEVICE void round_and_clear(typename C::Accumulators& accum,
                                   uint32_t (&pairs)[kBoxes][Layout::kValues / 2]) const {
#pragma unroll
    for (int box = 0; box < kBoxes; ++box) {
      float* values = &accum[box % C::kRowBlocks][box / C::kRowBlocks * Layout::kValues];
#pragma unroll
      for (int i = 0; i < Layout::kValues / 2; ++i) {
        pairs[box][i] = pack(is_bfloat(), values[2 * i], values[2 * i + 1]);
        values[2 * i] = values[2 * i + 1] = 0;
      }
    }
  }

  TCMM_DEVICE Inputs load(Place place) const {
    Inputs inputs;
    load_or_zero(place.inside, address(slope_.z, place), inputs.z);
    load_or_zero(place.inside && slope_.up != nullptr, address(slope_.up, place), inputs.up);
    return inputs;
  }

  /// The same arithmetic as kernels/gate_backward, so that both give the same bits.
  template <class Function, bool kGated, bool kBfloat>
  TCMM_DEVICE void finish(const uint32_t* product, const Inputs& inputs, Place place,
                          float (&sums)[kChunkValues]) const {
    uint32_t out[4];
    [[maybe_unused]] uint32_t up_grad[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      float2 grad = unpack(kBfloat, product[i]);
      const float2 z = unpack(kBfloat, inputs.z[i]);
      if constexpr (kGated) {
        up_grad[i] = pack(kBfloat, multiply(grad.x, Function::value(z.x)),
                          multiply(grad.y, Function::value(z.y)));
        const float2 up = unpack(kBfloat, inputs.up[i]);
        grad = {multiply(grad.x, up.x), multiply(grad.y, up.y)};
      }
      grad = {Function::times_slope(grad.x, z.x), Function::times_slope(grad.y, z.y)};
      out[i] = pack(kBfloat, grad.x, grad.y);
      // Rows past M may hold anything.
      sums[2 * i] += place.inside ? grad.x : 0;
      sums[2 * i + 1] += place.inside ? grad.y : 0;
    }
    store_if(place.inside, address(output_.matrix.data, place),
             uint4{out[0], out[1], out[2], out[3]});
    if constexpr (kGated) {
      store_if(place.inside, address(slope_.up_grad, place),
               uint4{up_grad[0], up_grad[1], up_grad[2], up_grad[3]});
    }
  }

  /// Writes the warp's sums of a box's columns, and starts them again. A warp whose rows are all
  /// past M still writes its zeros, unless multicast has put the whole tile there.
  TCMM_DEVICE void write_sums(float (&sums)[kChunkValues], const Position& at, int lane,
                              int box) const {
    uint32_t bits[kChunkValues];
#pragma unroll
    for (int i = 0; i < kChunkValues; ++i) {
      float sum = cuda::std::exchange(sums[i], 0);
#pragma unroll
      for (int distance = kLanesPerRow; distance < kWarpSize; distance *= 2)
        sum += __shfl_xor_sync(kAllLanes, sum, distance);
      bits[i] = __float_as_uint(sum);
    }
    const int row = at.row / C::kTileM * 4 + at.row % C::kTileM / kStoreBoxRows;
    const int col = column_of(at, lane, box);
    const bool wanted = lane < kLanesPerRow && row < partial_sum_rows(output_.m) && col < output_.n;
    float* target = slope_.partial_sums + int64_t{row} * output_.n + col;
    store_if(wanted, target, uint4{bits[0], bits[1], bits[2], bits[3]});
    store_if(wanted, target + 4, uint4{bits[4], bits[5], bits[6], bits[7]});
  }

  const Params& params_;
  const Slope& slope_;
  const Output& output_;
  Staging staging_;
};

}  // namespace tcmm::wgmma
