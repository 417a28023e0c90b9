#pragma once

// The caller serialises these two.
namespace tcmm::ops {

/// Puts tcmm's kernels in front of those of ATen's CUDA products.
void redirect_aten_products();

void restore_aten_products();

}  // namespace tcmm::ops
