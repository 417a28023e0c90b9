#include "ops/backend/describe.h"

#include <algorithm>

#include "ops/backend/settings.h"

namespace tcmm::ops {
namespace {

using Axis = Description::Axis;
using Axes = Description::Axes;
using Sources = std::array<const Tensor*, Description::kMatrices>;

/// The matrix that describes each of kInputs, then each of kOutputs.
std::array<Matrix*, Description::kMatrices> matrices_of(Problem& problem) {
  std::array<Matrix*, Description::kMatrices> matrices{};
  auto* next = matrices.begin();
  for (const InputRole& input : kInputs) *next++ = &input.matrix(problem);
  for (const OutputRole& output : kOutputs) *next++ = &output.matrix(problem);
  return matrices;
}

/// The tensor behind each matrix, or null.
Sources sources_of(const Call& call, const Checked& checked, const Outputs& outputs) {
  Sources sources{};
  auto* next = sources.begin();
  const auto add = [&](const Tensor& tensor) { *next++ = tensor.defined() ? &tensor : nullptr; };
  for (const InputRole& input : kInputs) add(call.*input.tensor);
  for (const OutputRole& output : kOutputs) add(outputs.*output.tensor);
  if (!checked.reads_addend) sources[kAddend] = nullptr;
  return sources;
}

void* address_of(const Tensor& tensor, bool is_written) {
  if (tensor.is_cuda()) {
    // Asking for a mutable pointer would make a copy-on-write input copy itself.
    return is_written ? tensor.mutable_data_ptr() : const_cast<void*>(tensor.const_data_ptr());
  }
  constexpr intptr_t kAlignedBase = 1 << 20;
  return reinterpret_cast<void*>(kAlignedBase + tensor.storage_offset() * tensor.element_size());
}

/// The stride of the dimension `from_end` places from the end, or 0 if it is missing or has size 1.
int64_t broadcast_stride(const Tensor& tensor, size_t from_end) {
  const at::IntArrayRef sizes = tensor.sizes();
  if (from_end > sizes.size()) return 0;
  const size_t dim = sizes.size() - from_end;
  return sizes[dim] == 1 ? 0 : tensor.strides()[dim];
}

bool continues(const Axis& inner, const Axis& outer) {
  return std::ranges::equal(inner.strides, outer.strides, [&](int64_t step, int64_t next) {
    return step * inner.extent == next;
  });
}

/// The batch dimensions of `shape`, fastest first. Those of size 1 are dropped, and neighbouring
/// ones are merged where every matrix's strides allow it.
Axes batch_axes(const Sources& sources, at::IntArrayRef shape) {
  Axes axes;
  for (size_t from_end = 3; from_end <= shape.size(); ++from_end) {
    Axis axis{shape[shape.size() - from_end], {}};
    if (axis.extent == 1) continue;
    std::ranges::transform(sources, axis.strides.begin(), [&](const Tensor* tensor) {
      return tensor ? broadcast_stride(*tensor, from_end) : 0;
    });
    if (!axes.empty() && continues(axes.back(), axis)) {
      axes.back().extent *= axis.extent;
    } else {
      axes.push_back(axis);
    }
  }
  return axes;
}

}  // namespace

Matrix strided_matrix(const Tensor& tensor, Dtype dtype, bool is_written) {
  const at::IntArrayRef strides = tensor.strides();
  return {address_of(tensor, is_written), strides[strides.size() - 2], strides.back(), {}, dtype};
}

Matrix broadcast_matrix(const Tensor& tensor, Dtype dtype) {
  return {address_of(tensor, /*is_written=*/false),
          broadcast_stride(tensor, 2),
          broadcast_stride(tensor, 1),
          {},
          dtype};
}

Description::Description(const Call& call, const Checked& checked, const Outputs& outputs) {
  const Sources sources = sources_of(call, checked, outputs);
  const auto matrices = matrices_of(first_);
  for (size_t i = 0; i < kMatrices; ++i) {
    if (!sources[i]) continue;
    const Dtype dtype = to_dtype(sources[i]->scalar_type());
    *matrices[i] = i == kAddend || i == kResidual
                       ? broadcast_matrix(*sources[i], dtype)
                       : strided_matrix(*sources[i], dtype, i >= kInputCount);
  }

  const at::IntArrayRef shape = outputs.out.sizes();
  first_.m = shape[shape.size() - 2];
  first_.n = shape.back();
  if (!adds_nothing(call, checked)) {
    first_.k = call.a.sizes().back();
    first_.epilogue.alpha = checked.alpha;
  }
  first_.gated = call.up.defined();
  first_.epilogue.beta = checked.beta;
  first_.epilogue.activation = checked.activation;
  first_.options = resolve_options(checked.options, call.a.scalar_type());

  Axes axes = batch_axes(sources, shape);
  if (outputs.out.numel() == 0 && axes.size() > kBatchDims) axes = {Axis{.extent = 0}};
  while (axes.size() > kBatchDims) {
    auto* shortest = std::ranges::min_element(axes, {}, &Axis::extent);
    looped_.push_back(*shortest);
    axes.erase(shortest);
  }
  for (int dim = 0; const Axis& axis : axes) {
    first_.batch.extent[dim] = axis.extent;
    for (size_t i = 0; i < kMatrices; ++i) matrices[i]->batch_stride[dim] = axis.strides[i];
    ++dim;
  }
}

int64_t Description::problem_count() const {
  int64_t count = 1;
  for (const Axis& axis : looped_) count *= axis.extent;
  return count;
}

Problem Description::problem(int64_t index) const {
  Problem problem = first_;
  const auto matrices = matrices_of(problem);
  for (const auto* axis = looped_.begin(); index > 0; index /= axis->extent, ++axis) {
    for (size_t i = 0; i < kMatrices; ++i) {
      Matrix& matrix = *matrices[i];
      const int64_t bytes = index % axis->extent * axis->strides[i] * size_of(matrix.dtype);
      if (matrix.present()) matrix.data = static_cast<char*>(matrix.data) + bytes;
    }
  }
  return problem;
}

}  // namespace tcmm::ops
