#pragma once

#include "core/matrix.h"
#include "core/output.h"
#include "plan/layout.h"
#include "plan/schedule/grouped.h"
#include "plan/schedule/stream_k.h"

namespace tcmm {

/// What a GEMM kernel is given.
struct Gemm {
  Schedule schedule;
  Batch batch;
  int k = 0;
  Operand a;
  Operand b;
  Output output;
  StreamK stream;  ///< Persistent blocks walk the schedule through this
  PartialTiles partial_tiles;
};

/// What a grouped GEMM with a block for each tile is given.
struct GroupedGemm {
  Gemm gemm;
  GroupTable groups;
};

}  // namespace tcmm
