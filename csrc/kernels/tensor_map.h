#pragma once

#include <cuda.h>

#include <cstdint>

#include "core/matrix.h"

namespace tcmm {

/// A batch of matrices whose lines have stride 1 and start on 16-byte boundaries.
struct MapShape {
  int64_t inner;
  int64_t outer;
  int64_t pitch;
  int box_inner;
  int box_outer;
  bool on_grid = true;          ///< Boxes start at multiples of `box_inner`
  bool swizzled = true;         ///< Over the box's width, which must then be 32, 64 or 128 bytes
  bool rounds_to_tf32 = false;  ///< Loads round float32 to nearest
};

/// A broadcast batch dimension gets extent 1. Reads outside the matrix give zeros.
CUtensorMap make_tensor_map(const Matrix& matrix, const Batch& batch, const MapShape& shape);

}  // namespace tcmm
