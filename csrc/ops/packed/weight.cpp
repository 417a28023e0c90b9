#include "ops/packed/weight.h"

#include <bit>

#include "core/error.h"
#include "ops/backend/cuda.h"
#include "ops/check/memory.h"
#include "plan/names.h"

namespace tcmm::ops {
namespace {

int64_t bands_of(const PackedTensors& tensors) {
  return ceil_div(tensors.out_features, PackedWeight::kSide);
}

float value_of(uint8_t code, WeightFormat format) {
  switch (format) {
    case WeightFormat::Fp8: return c10::Float8_e4m3fn(code, c10::Float8_e4m3fn::from_bits());
    case WeightFormat::Int4:
    case WeightFormat::Int8:
    case WeightFormat::None: break;
  }
  return code;
}

template <class Half>
void expand_on_cpu(const PackedWeight& weight, const Tensor& out) {
  const auto* codes = static_cast<const uint8_t*>(weight.codes);
  const auto* scales = static_cast<const Half*>(weight.scales);
  auto elements = out.accessor<Half, 2>();
  for (int64_t row = 0; row < elements.size(0); ++row) {
    for (int k = 0; k < weight.padded_k; ++k) {
      const int64_t bit = weight.bit_of(row, k);
      const auto code =
          static_cast<uint8_t>(codes[bit / 8] >> bit % 8 & ((1 << bits_of(weight.format)) - 1));
      const Half* group = scales + weight.scale_of(row, k);
      elements[row][k] = (value_of(code, weight.format) - float{group[2]}) * float{group[0]};
    }
  }
}

}  // namespace

PackedWeight check_packed(const PackedTensors& tensors) {
  const auto& [codes, scales, format, rows, columns, group_size, layout] = tensors;
  if (layout != PackedWeight::kLayout) {
    refuse("this weight is packed in layout ", layout, ", and this version reads layout ",
           PackedWeight::kLayout, ". Save its state_dict with the version that packed it");
  }
  if (std::min(rows, columns) < 0 || std::max(rows, columns) > kMaxExtent)
    refuse("a packed weight cannot be ", rows, " by ", columns);
  if (group_size && *group_size != 32 && *group_size != 64 && *group_size != 128)
    refuse("group_size must be 32, 64, 128, or None for a whole row, but is ", *group_size);
  const PackedWeight weight{
      .format = parse_weight_format(format),
      .group_bits = group_size ? std::countr_zero<uint64_t>(*group_size) : PackedWeight::kWholeRow,
      .padded_k = static_cast<int>(round_up(columns, PackedWeight::kSide))};

  const int64_t code_bytes = bands_of(tensors) * weight.code_bytes(weight.padded_k);
  const int64_t scale_count = bands_of(tensors) * weight.groups() * PackedWeight::kGroupBytes / 2;
  const ScalarType dtype = scales.scalar_type();
  if (codes.scalar_type() != at::kByte || (dtype != at::kHalf && dtype != at::kBFloat16) ||
      !expect_equal(codes.sym_numel(), code_bytes) ||
      !expect_equal(scales.sym_numel(), scale_count)) {
    refuse("a packed ", format, " weight of ", rows, " by ", columns, " has ", code_bytes,
           " uint8 codes and ", scale_count, " float16 or bfloat16 scales, but got ",
           codes.sym_numel(), " of ", dtype_name(codes.scalar_type()), " and ", scales.sym_numel(),
           " of ", dtype_name(dtype));
  }
  return weight;
}

PackedOperand::PackedOperand(const PackedTensors& tensors, PackedWeight weight)
    : tensors_(tensors), weight_(weight) {
  tensors_.codes = as_aligned_array(tensors.codes, "codes");
  tensors_.scales = as_aligned_array(tensors.scales, "scales");
  weight_.codes = tensors_.codes.const_data_ptr();
  weight_.scales = tensors_.scales.const_data_ptr();
}

Tensor PackedOperand::expanded() const {
  const int64_t bands = bands_of(tensors_);
  const Tensor padded = tensors_.scales.new_empty({bands * PackedWeight::kSide, weight_.padded_k});
  const Tensor rows = padded.narrow(0, 0, tensors_.out_features);
  const Dtype dtype = to_dtype(padded.scalar_type());
  if (padded.is_cuda()) {
    launch_job(expand::Weight{weight_, bands, padded.mutable_data_ptr(), dtype},
               padded.get_device());
  } else if (dtype == Dtype::BF16) {
    expand_on_cpu<at::BFloat16>(weight_, rows);
  } else {
    expand_on_cpu<at::Half>(weight_, rows);
  }
  return rows.narrow(1, 0, tensors_.in_features);
}

}  // namespace tcmm::ops
