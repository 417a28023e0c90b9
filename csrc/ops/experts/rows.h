#pragma once

#include <tuple>

#include "core/activation.h"
#include "ops/call.h"

// The private operators that move tokens to their experts and back. kernels/routing/jobs.h says
// what they compute, and library.cpp has the schemas. A weight may be undefined.
namespace tcmm::ops {

/// The ends of the experts' groups, and each slot's row.
std::tuple<Tensor, Tensor> dispatch_route(const Tensor& index, const c10::SymInt& experts);

Tensor dispatch_spread(const Tensor& x, const Tensor& rows, const Tensor& weight = {});
Tensor dispatch_sum(const Tensor& y, const Tensor& rows, const Tensor& weight = {});

/// z's gradient, the weighted activation, and the weight's gradient.
using ExpertSlopes = std::tuple<Tensor, Tensor, Tensor>;

ExpertSlopes dispatch_slopes(const Tensor& grad, const Tensor& z, const Tensor& rows,
                             const Tensor& weight, std::string_view activation);

/// Refuses an index that is not an integer matrix.
void check_expert_index(const Tensor& index);

/// Refuses a weight that does not match the slots, or the values that it multiplies.
void check_routing_weight(const Tensor& weight, const Tensor& slots, const Tensor& values);

}  // namespace tcmm::ops
