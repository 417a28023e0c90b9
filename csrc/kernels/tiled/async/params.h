#pragma once

#include <cuda.h>

#include "plan/steps/gemm.h"

namespace tcmm::tiled::async {

/// A or B, as the kernel loads it.
struct Side {
  CUtensorMap map;  ///< Only an aligned operand has one
  Operand operand;
  int first_panel;  ///< In a stage
  int panels;
};

struct Params {
  Side sides[2];
  Gemm gemm;
  bool stores_quads;  ///< `store_quads` can write the output
};

}  // namespace tcmm::tiled::async
