#pragma once

#include <cuda.h>

#include "plan/steps/gemm.h"

namespace tcmm::tiled::async {

/// A or B, as the kernel loads it.
struct Side {
  CUtensorMap map;  ///< Only an aligned operand has one
  Operand operand;
  BatchIndex batch_mask;  ///< 0 where the operand is broadcast, and so the map has extent 1
  int first_panel;        ///< In a stage
  int panels;
};

struct Params {
  Side sides[2];
  Gemm gemm;
  bool only_tma;      ///< Both operands are aligned
  bool stores_quads;  ///< `store_quads` can write the output
};

}  // namespace tcmm::tiled::async
