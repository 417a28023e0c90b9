#pragma once

#include "core/options.h"
#include "plan/product.h"

struct cublasContext;

namespace tcmm::cublas {

/// Operands and output must be contiguous along their lines, the output by rows. Of the epilogue
/// it applies only alpha, and beta to an addend that is the output itself.
void launch(const Product& product, Precision precision, cublasContext* handle);

}  // namespace tcmm::cublas
