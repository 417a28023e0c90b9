#pragma once

#include "device/epilogue.cuh"
#include "kernels/wgmma/store/bias.cuh"
#include "kernels/wgmma/store/box_writer.cuh"
#include "kernels/wgmma/store/tile_input.cuh"

namespace tcmm::wgmma {

/// The code shared by the fast store paths. Their epilogue runs on
/// the accumulators in wgmma's register layout, with the same order and roundings as
/// `finish_column`. No other warp runs to hide its latency, so a branch costs as much as twenty
/// other instructions.
template <class C>
class RegisterStore {
 public:
  static constexpr int kValues = C::kOutputColumns / 2;  ///< Per thread, for each 64 rows
  using Writer = BoxWriter<C::kOutputColumns>;
  static constexpr int kBoxColumns = Writer::kColumns;
  static constexpr int kBoxes = C::kOutputColumns / kBoxColumns;
  static constexpr int kValuesPerBox = kValues / kBoxes;
  using Pairs = uint32_t[Writer::kPairs];

  TCMM_DEVICE RegisterStore(const Params& params, Staging staging)
      : params_(params),
        output_(params.gemm.output),
        writer_(staging.address(params), params.store_policy),
        tile_input_(params, staging) {}

  TCMM_DEVICE void fetch_bias(const Position& at) {
    bias_ = {};  // Or the previous tile's would hold its registers until here.
    if (params_.has_bias) bias_.fetch(output_, at);
  }

  TCMM_DEVICE void prefetch(const Position& at) {
    if (at.row < output_.m) tile_input_.prefetch(at);
  }

  /// Applies alpha, the bias and the tile input. Call it only if `at` lies inside the output.
  TCMM_DEVICE void scale_and_add(typename C::Accumulators& accum, const Position& at) {
    if (C::kTakesAnyOutput && !output_.epilogue.alpha.is_one) scale(accum);
    add_bias(accum);
    if constexpr (C::kStore == Store::Linear) {
      if (C::has_tile_input(params_)) tile_input_.add_to(accum, at);
    }
  }

  TCMM_DEVICE void add_bias(typename C::Accumulators& accum) const {
    if (params_.has_bias) bias_.add_to(accum, output_.epilogue);
  }

  /// The splits of K, if they go to the workspace, are the output's first batch dimension.
  TCMM_DEVICE void write_floats(const typename C::Accumulators& accum, const Position& at) {
    using Floats = typename Writer::Floats;
    const Floats layout{lane_index_here()};
    Box box{.batch = at.batch};
    box.batch[0] += at.split;
#pragma unroll
    for (int i = 0; i < C::kRowBlocks * Floats::kAcross; ++i) {
      box.inner = at.col + i % Floats::kAcross * Floats::kColumns;
      box.outer = at.row + i / Floats::kAcross * kWgmmaRows;
      writer_.write_floats(params_.output_maps[kOut], box, layout,
                           &accum[i / Floats::kAcross][i % Floats::kAcross * Floats::kValues]);
    }
  }

  TCMM_DEVICE void round_to_pairs(const float* values, Pairs& pairs) const {
#pragma unroll
    for (int i = 0; i < Writer::kPairs; ++i)
      pairs[i] = pack(output_.matrix.dtype == Dtype::BF16, values[2 * i], values[2 * i + 1]);
  }

  TCMM_DEVICE bool by_tma() const { return C::store_path(params_) == StorePath::Tma; }

  TCMM_DEVICE void write_by_tma(OutputMap target, const Box& origin, int box, const Pairs& pairs,
                                bool wanted = true) {
    writer_.write_by_tma(params_.output_maps[target], box_at(origin, box), pairs, wanted);
  }

  TCMM_DEVICE void write_unaligned(const Box& origin, int box, const Pairs& pairs) {
    writer_.write_unaligned(output_, box_at(origin, box), pairs, box == 0, box == kBoxes - 1);
  }

  TCMM_DEVICE void drain() {
    if constexpr (C::kStore == Store::Linear && C::template kHas<kAddsMatrix>) tile_input_.settle();
    writer_.drain();
  }

 private:
  TCMM_DEVICE void scale(typename C::Accumulators& accum) const {
    const float alpha = value_of<float>(output_.epilogue.alpha);
#pragma unroll
    for (auto& block : accum) {
#pragma unroll
      for (int i = 0; i < kValues; ++i) block[i] = multiply(alpha, block[i]);
    }
  }

  static TCMM_DEVICE Box box_at(Box origin, int box) {
    origin.inner += box * kBoxColumns;
    return origin;
  }

  const Params& params_;
  const Output& output_;
  Writer writer_;
  Bias<C> bias_;
  TileInput<C> tile_input_;
};

}  // namespace tcmm::wgmma
