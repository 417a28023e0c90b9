#pragma once

#include "ops/call.h"

// A backward pass may launch a kernel that is not an operator only where nothing needs to see it:
// not autograd, a tracer or a transform.
namespace tcmm::ops {

bool is_thread_watched();

bool is_plain_cuda(const Tensor& tensor);

}  // namespace tcmm::ops
