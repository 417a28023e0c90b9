#pragma once

#include <iosfwd>

namespace tcmm::calibrate {

/// Times cuBLAS and the `count` most promising candidates for each case, over `rounds` alternating
/// rounds. Returns false if any result disagreed with the others.
bool measure(std::istream& cases, std::ostream& timings, int count, int rounds);

/// Fits the cost model to timings from an H100, and writes it as csrc/plan/fitted_costs.cpp.
void fit(std::istream& timings, std::ostream& source);

}  // namespace tcmm::calibrate
