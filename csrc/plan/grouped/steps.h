#pragma once

#include <array>
#include <cstdint>

#include "plan/steps/steps.h"

namespace tcmm {

/// What the kernel before a grouped GEMM is given. It checks the groups' ends, writes the table,
/// and zeroes the rows of the outputs that lie past the last group.
struct GroupSetup {
  /// An output whose rows follow one another.
  struct Rows {
    void* data = nullptr;
    int64_t row_bytes = 0;  ///< 0 if there is nothing to clear
  };

  Groups groups;
  GroupTable table;
  std::array<Rows, 2> outputs;
};

/// One matrix with the whole of the ragged dimension, cut into the choice's tiles.
Schedule::Shape grouped_shape(const Pass& pass);

/// Places the table in `workspace`, which may be null.
Steps lay_out_grouped(const Pass& pass, void* workspace);

GroupSetup group_setup(const Pass& pass, const Steps& steps);

}  // namespace tcmm
