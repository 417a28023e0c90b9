#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>

#include "core/problem.h"
#include "plan/choice.h"

namespace tcmm::calibrate {

/// A product of packed operands, written as "bfloat16 NT 1 4096 4096 4096 plain". The last word is
/// plain, gelu (with a bias), residual, gated, wide (the accumulator's dtype out), or a precision
/// mode.
struct Case {
  Dtype dtype = Dtype::BF16;
  std::string layout;
  int64_t batch = 1;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  std::string form;

  Dtype out_dtype() const { return form == "wide" ? accumulator_of(dtype) : dtype; }

  /// The bytes of one set of inputs.
  int64_t input_bytes() const;

  /// The normalised problem whose inputs start at `inputs`.
  Problem problem(void* inputs, void* out) const;

  bool operator==(const Case&) const = default;
};

std::istream& operator>>(std::istream& in, Case& product);
std::ostream& operator<<(std::ostream& out, const Case& product);

/// One line of a timings file.
struct Timing {
  Case product;
  Choice choice;
  double microseconds = 0;
};

/// A row that the table no longer has is read as -1.
std::istream& operator>>(std::istream& in, Timing& timing);
std::ostream& operator<<(std::ostream& out, const Timing& timing);

}  // namespace tcmm::calibrate
