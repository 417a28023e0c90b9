#pragma once

#include <cstdint>

#include "core/options.h"

namespace tcmm {

struct Plan {
  Family family = Family::Tiled;
  int64_t workspace_bytes = 0;
};

}  // namespace tcmm
