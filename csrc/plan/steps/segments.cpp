#include "plan/steps/segments.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "plan/families/rules.h"
#include "plan/layout.h"
#include "plan/schedule/splits.h"

namespace tcmm {
namespace {

/// The most terms that one accumulator may sum. For this many positive terms, a float32 sum on CUDA
/// cores is off by about 2e-6. Tensor cores truncate, so theirs is low by 4e-4, about one rounding
/// to half precision.
constexpr int64_t kLongestOnCudaCores = 1 << 14;
constexpr int64_t kLongestOnTensorCores = 1 << 16;

/// A narrow product can afford shorter segments. With this many terms for each row of the output's
/// shorter side, the partial sums add under 2% to the memory traffic.
constexpr int64_t kTermsPerRow = 256;
constexpr int64_t kShortest = 1 << 11;
constexpr int64_t kShortestInHalfPrecision = 768;  ///< Twice this truncates less than 1e-5

/// Segments cost a few percent, so they must shorten the sums by this factor. A wide output can
/// wait longer, since there cuBLAS's sums are as long as ours.
constexpr int64_t kLeastGain = 2;
constexpr int64_t kLeastGainWhenWide = 4;

/// Every kernel's K tile divides this, and it keeps each segment aligned.
constexpr int64_t kLengthMultiple = 128;

constexpr int64_t kBytesWhenSavingMemory = 1 << 20;

/// With at least twice this many partial sums, a first reduction adds them up into this many
/// groups.
constexpr int kGroups = 256;

int64_t elements_of(const Problem& problem) {
  return problem.batch.count() * problem.m * problem.n;
}

/// Adds the products for `count` segments of length `k`, the first of which is segment `first`.
void add_products(const Pass& pass, const Matrix& partials, int64_t first, int64_t count, int64_t k,
                  std::vector<Problem>& products) {
  Problem product = pass.problem;
  product.k = k;
  product.epilogue = {};
  product.out = partials;
  const std::array segment_strides{
      std::pair(&Problem::a, pass.segment_length * product.a.col_stride),
      std::pair(&Problem::b, pass.segment_length * product.b.row_stride),
      std::pair(&Problem::out, elements_of(product))};

  // The segments take over the shortest batch dimension, which is nearly always unused.
  auto& extents = product.batch.extent.value;
  const auto dim = static_cast<int>(std::ranges::min_element(extents) - extents);
  const int64_t displaced = std::exchange(extents[dim], count);
  for (int64_t index = 0; index < displaced; ++index) {
    Problem& part = products.emplace_back(product);
    for (const auto& [member, stride] : segment_strides) {
      Matrix& matrix = part.*member;
      matrix = advanced(matrix, first * stride + index * matrix.batch_stride[dim]);
      matrix.batch_stride[dim] = stride;
    }
  }
}

/// Sets total g in `target` to the sum of the `per_group` partial sums g, g + kGroups, and so on.
Reduction add_in_groups(const Matrix& partials, const Matrix& target, int64_t elements,
                        int per_group) {
  const auto as_rows = [&](const Matrix& sums) {
    return row_major(sums.data, sums.dtype, kGroups, elements, {});
  };
  return {.partials = as_rows(partials),
          .splits = per_group,
          .split_stride = kGroups * elements,
          .output = {.m = kGroups, .n = static_cast<int>(elements), .matrix = as_rows(target)}};
}

}  // namespace

int64_t segment_length(const Task& task, const Choice& choice) {
  const Units units = choice.config().facts().units;
  const bool on_cublas = units == Units::Library;
  // Tensor cores truncate once for each instruction, and TF32's takes half as many terms.
  const int64_t longest = units != Units::TensorCores          ? kLongestOnCudaCores
                          : choice.config().math == Math::Tf32 ? kLongestOnTensorCores / 2
                                                               : kLongestOnTensorCores;
  // Promotion keeps fp8's sums short already.
  if (task.k <= longest || is_integer(task.dtype) || choice.config().math == Math::Fp8) return 0;
  if (task.options.batch_invariant) return longest;
  const Dtype accumulator = accumulator_of(task.dtype);
  if (accumulator == Dtype::F64 || accumulator == Dtype::C128) return 0;
  // cuBLAS already matches PyTorch's accuracy, and so does an uncut K where PyTorch forbids a
  // split. Neither holds for a dot product, for which PyTorch has a separate routine.
  const bool is_dot = task.m * task.n == 1;
  if ((on_cublas || task.options.forbids_split_k) && !is_dot) return 0;

  // A kernel that deals K out to many threads has short sums already.
  const int64_t accumulators = rules_of(choice.config().family).accumulators(task, choice);
  if (units == Units::CudaCores && task.k <= kLeastGain * kShortest * accumulators) return 0;

  // An output too large for the budget fills the GPU, so cuBLAS would not split its K either.
  const int64_t budget = task.options.saves_memory ? kBytesWhenSavingMemory : kMaxSplitBytes / 2;
  const int64_t affordable = budget / size_of(accumulator) / task.matrices / task.m / task.n;
  const auto rows = static_cast<int64_t>(std::bit_ceil<uint64_t>(std::min(task.m, task.n)));
  const int64_t shortest = is_half(task.dtype) ? kShortestInHalfPrecision : kShortest;
  const int64_t wanted = std::clamp(kTermsPerRow * rows, shortest, longest);
  const int64_t count = std::min(ceil_div(task.k, wanted), affordable);
  if (count < (wanted == longest ? kLeastGainWhenWide : kLeastGain) * accumulators) return 0;
  return round_up(ceil_div(task.k, count), kLengthMultiple);
}

Segments cut_into_segments(const Pass& pass, void* workspace) {
  const Problem& problem = pass.problem;
  const int64_t length = pass.segment_length;
  const int64_t elements = elements_of(problem);
  const Dtype dtype = accumulator_of(problem.a.dtype);
  const Matrix partials = row_major(workspace, dtype, problem.m, problem.n, problem.batch);

  Segments segments{.count = ceil_div(problem.k, length)};
  const int64_t whole = problem.k / length;
  add_products(pass, partials, 0, whole, length, segments.products);
  if (whole < segments.count)
    add_products(pass, partials, whole, 1, problem.k % length, segments.products);

  // The groups' totals are stored right after the leftover partial sums, so that the last reduction
  // reads both as one run.
  int64_t first = 0;
  int64_t end = segments.count;
  if (const auto per_group = static_cast<int>(end / kGroups); per_group >= 2) {
    const Matrix totals = advanced(partials, end * elements);
    segments.reductions.push_back(add_in_groups(partials, totals, elements, per_group));
    first = int64_t{per_group} * kGroups;
    end += kGroups;
  }
  segments.reductions.push_back({.partials = advanced(partials, first * elements),
                                 .splits = static_cast<int>(end - first),
                                 .split_stride = elements,
                                 .batch = problem.batch,
                                 .output = output_of(problem)});
  segments.partial_bytes = round_up(end * elements * size_of(dtype), kWorkspaceAlignment);
  return segments;
}

}  // namespace tcmm
