#include "plan/layout.h"

#include <set>
#include <tuple>

#include "harness.h"
#include "plan/normalise.h"
#include "plan/pass.h"
#include "problems.h"

namespace tcmm::test {
namespace {

/// Each multiplication as (output, bias, element of A, element of B), by their offsets.
auto terms_of(const Problem& problem) {
  std::multiset<std::tuple<int64_t, int64_t, int64_t, int64_t>> terms;
  for (uint32_t matrix = 0; matrix < problem.batch.count(); ++matrix) {
    const BatchIndex at = problem.batch.index(matrix);
    for (int64_t index = 0; index < problem.m * problem.n * problem.k; ++index) {
      const int64_t row = index % problem.m;
      const int64_t col = index / problem.m % problem.n;
      const int64_t k = index / problem.m / problem.n;
      const int64_t left = problem.a.offset(at, row, k);
      const int64_t right = problem.b.offset(at, k, col);
      terms.emplace(problem.out.offset(at, row, col), problem.epilogue.addend.offset(at, row, col),
                    problem.transposed ? right : left, problem.transposed ? left : right);
    }
  }
  return terms;
}

TCMM_TEST(normalising_keeps_every_term) {
  Random random(4);
  int folded = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    Problem problem{.m = random.size(3), .n = random.size(3), .k = random.size(3)};
    problem.batch = {{{random.size(3), random.size(3), random.size(3)}}};
    const auto draw = [&](int64_t rows, int64_t cols, bool broadcasts) {
      Batch batch = problem.batch;
      for (int64_t& extent : batch.extent.value)
        extent = broadcasts && random.below(2) == 0 ? 1 : extent;
      void* data = advance(nullptr, 256);
      return random.below(3) == 0 ? row_major(data, Dtype::F32, cols, rows, batch).transposed()
                                  : row_major(data, Dtype::F32, rows, cols, batch);
    };
    problem.a = draw(problem.m, problem.k, true);
    problem.b = draw(problem.k, problem.n, true);
    problem.out = draw(problem.m, problem.n, false);
    if (random.below(2) == 0) problem.epilogue.addend = draw(problem.m, problem.n, true);
    Problem normalised = problem;
    normalise(normalised);
    expect(terms_of(normalised) == terms_of(problem));
    folded += normalised.batch.count() < problem.batch.count() ? 1 : 0;
  }
  expect(folded > 300, "the draws should exercise folding");
}

TCMM_TEST(rows_of_size_one_fold_whatever_their_stride) {
  Problem problem = packed_problem(Dtype::BF16, 1, 4096, 4096, 384);
  problem.a.row_stride = 1572864;
  problem.b.batch_stride = {};
  expect(make_pass(problem).task == make_pass(packed_problem(Dtype::BF16, 384, 4096, 4096)).task);
}

TCMM_TEST(alignment_needs_the_address_and_every_stride) {
  const Problem clean = packed_problem(Dtype::F16, 64, 64, 64, 2);
  const auto access_after = [&](auto change) {
    Problem problem = clean;
    change(problem.a);
    return make_pass(problem).task.a;
  };
  expect(access_after([](Matrix&) {}) == Access{true, true, true});
  expect(access_after([](Matrix& a) { a = a.transposed(); }) == Access{false, true, true});
  expect(access_after([](Matrix& a) { a.data = advance(a.data, 2); }) ==
         Access{true, true, false, false});
  expect(access_after([](Matrix& a) { a.row_stride = 65; }) == Access{true, true, false, false});
  expect(access_after([](Matrix& a) { a.batch_stride[0] += 4; }) == Access{true, true, false});
  expect(!access_after([](Matrix& a) { a.col_stride = 2; }).contiguous);
  expect(!access_after([](Matrix& a) { a.row_stride = 0; }).contiguous);
}

}  // namespace
}  // namespace tcmm::test
