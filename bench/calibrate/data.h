#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "core/dtype.h"

namespace tcmm::calibrate {

/// Normal values for floats, any bits for integers.
void fill_randomly(void* data, Dtype dtype, int64_t bytes, cudaStream_t stream);

/// Sets `*differs` if floats differ by more than `tolerance` plus 2%, or integers at all.
void compare(const void* first, const void* second, Dtype dtype, int64_t bytes, float tolerance,
             int* differs, cudaStream_t stream);

}  // namespace tcmm::calibrate
