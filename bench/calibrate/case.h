#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>

#include "plan/pass.h"

namespace tcmm::calibrate {

/// A product of packed operands, written as "bfloat16 NT 1 4096 4096 4096 plain": dtype, layout,
/// batch, M, N, K and form. The form is plain, gelu (with a bias), residual, gated, wide (an output
/// in the accumulator's dtype), a packed weight's format, or a precision mode. fp8 may be followed
/// by +gelu or +gated, and wide or tf32 by +residual. With code8 the form names the scales: rows,
/// blocks, lines, or fast for rows with fast accumulation.
struct Case {
  Dtype dtype = Dtype::BF16;
  std::string layout;
  int64_t batch = 1;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  std::string form;

  Dtype out_dtype() const {
    if (dtype == Dtype::Code8) return Dtype::BF16;
    return kind() == "wide" ? accumulator_of(dtype) : dtype;
  }

  bool is_packed() const { return form == "int4" || form == "int8"; }
  std::string kind() const { return form.substr(0, form.find('+')); }
  bool has(std::string_view part) const { return form.ends_with(part); }

  /// The bytes of one set of inputs.
  int64_t input_bytes() const;

  /// The pass for this case, with its inputs starting at `inputs`. The caller fills in the choice.
  /// Codes take their float32 scales from `scales`.
  Pass pass(void* inputs, void* scales, void* out) const;

  bool operator==(const Case&) const = default;
};

std::istream& operator>>(std::istream& in, Case& product);
std::ostream& operator<<(std::ostream& out, const Case& product);

/// A choice as one word, such as "wgmma_128x64@2x1,workspace=4,per_sm=2". It leaves out the copies
/// that follow from the case.
std::string name_of(const Choice& choice);

}  // namespace tcmm::calibrate
