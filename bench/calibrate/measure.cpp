// Times the planner's candidates for each case, without torch. The cost model is fitted to the
// result.
#include <cublas_v2.h>

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "case.h"
#include "data.h"
#include "kernels/launch.h"
#include "plan/cost/model.h"
#include "plan/layout.h"
#include "plan/ranking.h"
#include "runtime/probe.h"
#include "runtime/run.h"

namespace tcmm::calibrate {
namespace {

constexpr int64_t kBufferBytes = int64_t{4} << 30;
constexpr int64_t kScaleBytes = 64 << 20;
constexpr int64_t kCublasWorkspaceBytes = 32 << 20;

// As in the benchmark, calls rotate through sets of inputs, so only small ones stay in L2.
constexpr int64_t kRotationBytes = 160'000'000;
constexpr int64_t kMaxSets = 48;

/// A graph this long hides the cost of launching it.
constexpr double kGraphMicroseconds = 400;

/// Each configuration's best candidate is timed, but no candidate whose estimate is more than this
/// many times the lowest.
constexpr double kHopeless = 2;

void check(cudaError_t status) { check_cuda(status, "timing"); }

void* allocate(int64_t bytes) {
  void* data = nullptr;
  check(cudaMalloc(&data, bytes));
  return data;
}

std::vector<Choice> promising(const Task& task, const Gpu& gpu, int count) {
  std::vector<Choice> all = candidates(task, gpu);
  const auto estimate = [&](const Choice& choice) {
    return estimate_microseconds(task, choice, gpu);
  };
  std::ranges::sort(all, {}, estimate);
  std::vector<Choice> kept;
  std::set<int> configs;
  for (const Choice& choice : all) {
    const bool new_config = configs.insert(choice.config_index).second;
    if (estimate(choice) > kHopeless * estimate(all[0])) break;
    if (new_config || std::ssize(kept) < count) kept.push_back(choice);
  }
  return kept;
}

class Bench {
 public:
  Bench() {
    check(cudaStreamCreate(&resources_.stream));
    resources_.workspace = allocate(kBufferBytes);
    // As float32 or as pairs of bfloat16, these bytes are about 0.01.
    check(cudaMemset(scales_, 0x3c, kScaleBytes));
    cublasCreate(&resources_.cublas);
    cublasSetStream(resources_.cublas, resources_.stream);
    cublasSetWorkspace(resources_.cublas, allocate(kCublasWorkspaceBytes), kCublasWorkspaceBytes);
  }

  const Gpu& gpu() const { return gpu_; }
  Task task(const Case& product) const { return product.pass(inputs_, scales_, out_).task; }

  /// Returns false if a result differs from that of the first choice.
  bool time(const Case& product, const std::vector<Choice>& choices, int rounds,
            std::ostream& timings) {
    if (std::exchange(filled_, product.dtype) != product.dtype) {
      fill_randomly(inputs_, product.dtype, kBufferBytes, resources_.stream);
    }
    const std::vector<int> wrong = find_wrong(product, choices);
    const int64_t sets = std::min(ceil_div(kRotationBytes, product.input_bytes()), kMaxSets);
    const double expected = estimate_microseconds(task(product), choices.back(), gpu_);
    const int64_t calls = round_up(
        std::clamp<int64_t>(std::lround(kGraphMicroseconds / expected), 2, kMaxSets), sets);

    std::vector<cudaGraphExec_t> graphs;
    graphs.reserve(choices.size());
    for (const Choice& choice : choices) graphs.push_back(capture(product, choice, calls, sets));
    const std::vector<double> medians = time_in_turn(graphs, rounds);
    timings << product << '\n' << std::setprecision(4);
    for (size_t i = 0; i < choices.size(); ++i) {
      timings << ' ' << name_of(choices[i]) << ' ' << medians[i] / static_cast<double>(calls)
              << '\n';
      if (wrong[i] != 0)
        std::cerr << "wrong result: " << product << ' ' << name_of(choices[i]) << '\n';
      check(cudaGraphExecDestroy(graphs[i]));
    }
    timings.flush();
    return std::ranges::count(wrong, 0) == std::ssize(wrong);
  }

 private:
  void enqueue(const Case& product, const Choice& choice, int64_t set, void* out) const {
    Plan plan{.gpu = gpu_,
              .main = product.pass(advance(inputs_, set * product.input_bytes()), scales_, out)};
    adopt(plan.main, choice, gpu_);
    run(plan, resources_);
  }

  std::vector<int> find_wrong(const Case& product, const std::vector<Choice>& choices) const {
    const int64_t bytes = product.batch * product.m * product.n * size_of(product.out_dtype());
    // Only some of a case's kernels may take up its permission to round.
    const bool may_use_fp8 = product.kind() == "fp8" || product.form == "fast";
    const auto k = static_cast<float>(product.k);
    const float tolerance = (may_use_fp8                ? 0.3F
                             : product.kind() == "tf32" ? 1e-2F
                                                        : 1e-3F) *
                            (product.has("+gated") ? 4 * k : std::sqrt(k));
    std::vector<int> wrong(choices.size());
    check(cudaMemsetAsync(flags_, 0, wrong.size() * sizeof(int), resources_.stream));
    enqueue(product, choices[0], 0, expected_);
    for (size_t i = 1; i < choices.size(); ++i) {
      check(cudaMemsetAsync(out_, 0xff, bytes, resources_.stream));
      enqueue(product, choices[i], 0, out_);
      compare(expected_, out_, product.out_dtype(), bytes, tolerance, flags_ + i,
              resources_.stream);
    }
    check(cudaMemcpy(wrong.data(), flags_, wrong.size() * sizeof(int), cudaMemcpyDeviceToHost));
    return wrong;
  }

  cudaGraphExec_t capture(const Case& product, const Choice& choice, int64_t calls,
                          int64_t sets) const {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    check(cudaStreamBeginCapture(resources_.stream, cudaStreamCaptureModeGlobal));
    for (int64_t call = 0; call < calls; ++call) enqueue(product, choice, call % sets, out_);
    check(cudaStreamEndCapture(resources_.stream, &graph));
    check(cudaGraphInstantiate(&executable, graph, 0));
    check(cudaGraphDestroy(graph));
    return executable;
  }

  /// The median microseconds of each graph, after a round of warming up.
  std::vector<double> time_in_turn(const std::vector<cudaGraphExec_t>& graphs, int rounds) {
    const size_t count = graphs.size();
    while (events_.size() <= (rounds + 1) * count) check(cudaEventCreate(&events_.emplace_back()));
    for (size_t i = 0; i < (rounds + 1) * count; ++i) {
      check(cudaGraphLaunch(graphs[i % count], resources_.stream));
      check(cudaEventRecord(events_[i + 1], resources_.stream));
    }
    check(cudaStreamSynchronize(resources_.stream));
    std::vector<double> medians;
    for (size_t graph = 0; graph < count; ++graph) {
      std::vector<float> milliseconds(rounds);
      for (int round = 0; round < rounds; ++round) {
        const size_t i = (round + 1) * count + graph;
        check(cudaEventElapsedTime(&milliseconds[round], events_[i], events_[i + 1]));
      }
      std::ranges::sort(milliseconds);
      medians.push_back(1e3 * milliseconds[(rounds - 1) / 2]);
    }
    return medians;
  }

  void* inputs_ = allocate(kBufferBytes);
  void* scales_ = allocate(kScaleBytes);
  void* out_ = allocate(kBufferBytes);
  void* expected_ = allocate(kBufferBytes);
  int* flags_ = static_cast<int*>(allocate(1 << 20));
  Gpu gpu_ = probe_gpu(0);
  Resources resources_;
  std::optional<Dtype> filled_;
  std::vector<cudaEvent_t> events_;
};

/// Times cuBLAS and the `count` most promising candidates of each case, over `rounds` alternating
/// rounds. Returns false if any result disagreed with the others.
bool measure(std::istream& cases, std::ostream& timings, int count, int rounds) {
  Bench bench;
  bool all_right = true;
  for (Case product; cases >> product;) {
    Task task = bench.task(product);
    std::vector<Choice> choices = promising(task, bench.gpu(), count);
    if (choices.empty()) continue;
    task.options.kernel = ForcedKernel{Family::Cublas};
    const std::vector<Choice> library = candidates(task, bench.gpu());
    choices.insert(choices.begin(), library.begin(), library.end());
    all_right &= bench.time(product, choices, rounds, timings);
  }
  return all_right;
}

}  // namespace
}  // namespace tcmm::calibrate

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: tcmm_measure CANDIDATES ROUNDS < cases > timings\n";
    return 2;
  }
  return tcmm::calibrate::measure(std::cin, std::cout, std::stoi(argv[1]), std::stoi(argv[2])) ? 0
                                                                                               : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
