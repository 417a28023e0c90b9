#pragma once

#include <cstdint>
#include <optional>

#include "plan/steps/steps.h"

// A complex product is one real product. With real and imaginary parts side by side, A is M x 2K
// and the output is M x 2N. Each row of B becomes two: itself, and i times itself. That is how the
// fp32 modes serve complex64.
namespace tcmm {

/// The launches of a complex64 pass, in order.
struct RealForm {
  Copy a_copy;                        ///< Only if A's rows are not contiguous
  Copy b_copy;                        ///< The real matrix that stands for B
  Problem product;                    ///< Not yet planned
  std::optional<Reduction> epilogue;  ///< If the real product cannot apply it, or reach the output
  int64_t bytes = 0;                  ///< The workspace that these take, without the product's own
};

/// Places the copies and the sums at the start of `workspace`.
RealForm real_form(const Pass& pass, void* workspace);

/// The choice for the real product, if the options permit an fp32 mode that serves it, and either
/// force its kernel or leave it to an estimate that beats the complex product's.
std::optional<Choice> choose_real_form(const Pass& pass, const Gpu& gpu);

}  // namespace tcmm
