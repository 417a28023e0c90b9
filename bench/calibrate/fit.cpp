#include <algorithm>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <numeric>
#include <vector>

#include "case.h"
#include "commands.h"
#include "plan/cost.h"
#include "plan/known_gpus.h"
#include "plan/layout.h"
#include "plan/planner.h"

// Levenberg-Marquardt on the logarithms of the costs, which keeps them positive.
namespace tcmm::calibrate {
namespace {

constexpr int kCosts = int{kSharedCostCount} + kConfigCount * int{kRowCostCount};
constexpr int kIterations = 25;

/// How strongly a cost that the timings say little about stays where it was.
constexpr double kInertia = 0.02;

/// An error common to a case's candidates does not change their order, so it mostly is forgiven.
constexpr double kForgiven = 0.7;

/// What finally counts is the time of the candidate that gets chosen.
constexpr double kRegretWeight = 4;

using Vector = std::vector<double>;

struct Sample {
  Choice choice;
  double microseconds = 0;
  double weight = 0;  ///< Candidates near the best matter most
};

struct Group {
  Case product;
  Task task;
  std::vector<Sample> samples;
  double best = INFINITY;
};

double& cost_at(CostModel& model, int index) {
  if (index < kSharedCostCount) return model.shared[index];
  index -= kSharedCostCount;
  return model.rows[index / kRowCostCount].costs[index % kRowCostCount];
}

std::vector<Group> read_groups(std::istream& timings, const Gpu& gpu) {
  std::vector<Group> groups;
  std::vector<Choice> offered;
  for (Timing timing; timings >> timing;) {
    if (timing.choice.row < 0 || timing.choice.config().family == Family::Cublas) continue;
    if (groups.empty() || groups.back().product != timing.product) {
      void* anywhere = advance(nullptr, 512);
      groups.push_back({timing.product, task_of(timing.product.problem(anywhere, anywhere))});
      offered = candidates(groups.back().task, gpu);
    }
    if (std::ranges::find(offered, timing.choice) == offered.end()) continue;
    groups.back().samples.push_back({timing.choice, timing.microseconds});
    groups.back().best = std::min(groups.back().best, timing.microseconds);
  }
  std::erase_if(groups, [](const Group& group) { return group.samples.empty(); });
  for (Group& group : groups) {
    for (Sample& sample : group.samples)
      sample.weight = std::pow(group.best / sample.microseconds, 2);
  }
  return groups;
}

/// The logarithm of what the choice loses, smoothed by choosing at random among close estimates.
double expected_regret(const Group& group, const Vector& log_errors) {
  constexpr double kClose = 0.02;
  double loss = 0;
  double total = 0;
  for (size_t i = 0; i < log_errors.size(); ++i) {
    const double behind = std::log(group.samples[i].microseconds / group.best);
    const double chance = std::exp(-(behind + log_errors[i]) / kClose);
    loss += chance * behind;
    total += chance;
  }
  return loss / total + 1e-4;
}

Vector residuals(const Group& group, const CostModel& model, const Gpu& gpu) {
  Vector errors;
  double mean = 0;
  double weights = 0;
  for (const Sample& sample : group.samples) {
    errors.push_back(std::log(estimate_microseconds(group.task, sample.choice, gpu, model) /
                              sample.microseconds));
    mean += sample.weight * errors.back();
    weights += sample.weight;
  }
  const double regret = expected_regret(group, errors);
  for (size_t i = 0; i < errors.size(); ++i) {
    const double error = errors[i] - kForgiven * mean / weights;
    // Thinking a slow candidate fast is the costly mistake, however slow it is.
    errors[i] = error * (error < 0 ? std::sqrt(group.samples[i].weight) : group.samples[i].weight);
  }
  errors.push_back(kRegretWeight * (regret + 0.1 * std::sqrt(regret)));
  return errors;
}

double loss(const std::vector<Group>& groups, const CostModel& model, const Gpu& gpu) {
  double sum = 0;
  for (const Group& group : groups) {
    for (const double error : residuals(group, model, gpu)) sum += error * error;
  }
  return sum;
}

/// The normal equations, each row followed by its right-hand side.
std::vector<Vector> linearise(const std::vector<Group>& groups, CostModel model, const Gpu& gpu) {
  constexpr double kStepSize = 1e-3;
  std::vector<Vector> system(kCosts, Vector(kCosts + 1));
  for (const Group& group : groups) {
    const Vector base = residuals(group, model, gpu);
    std::vector<std::pair<int, Vector>> columns;
    for (int index = 0; index < kCosts; ++index) {
      const int row = (index - kSharedCostCount) / kRowCostCount;
      const auto uses_row = [&](const Sample& sample) { return sample.choice.row == row; };
      if (index >= kSharedCostCount && std::ranges::none_of(group.samples, uses_row)) continue;
      const double old = cost_at(model, index);
      cost_at(model, index) = old * std::exp(kStepSize);
      Vector slope = residuals(group, model, gpu);
      cost_at(model, index) = old;
      for (size_t i = 0; i < base.size(); ++i) slope[i] = (base[i] - slope[i]) / kStepSize;
      columns.emplace_back(index, std::move(slope));
    }
    columns.emplace_back(kCosts, base);
    for (const auto& [first, left] : columns) {
      if (first == kCosts) break;
      for (const auto& [second, right] : columns) {
        system[first][second] += std::inner_product(left.begin(), left.end(), right.begin(), 0.0);
      }
    }
  }
  return system;
}

/// The system is positive definite, so elimination needs no pivoting.
CostModel stepped(CostModel model, std::vector<Vector> system, double damping) {
  for (int i = 0; i < kCosts; ++i) system[i][i] = system[i][i] * (1 + damping) + kInertia;
  for (int pivot = 0; pivot < kCosts; ++pivot) {
    for (int row = 0; row < kCosts; ++row) {
      const double factor = row == pivot ? 0 : system[row][pivot] / system[pivot][pivot];
      for (int col = pivot; col <= kCosts; ++col) system[row][col] -= factor * system[pivot][col];
    }
  }
  for (int i = 0; i < kCosts; ++i)
    cost_at(model, i) *= std::exp(std::clamp(system[i][kCosts] / system[i][i], -0.5, 0.5));
  return model;
}

/// Lists the cases in which the model's choice is clearly not the fastest that was timed.
void report_regret(const std::vector<Group>& groups, const CostModel& model, const Gpu& gpu) {
  constexpr double kWorthListing = 1.15;
  double log_sum = 0;
  for (const Group& group : groups) {
    const Sample chosen = std::ranges::min(group.samples, {}, [&](const Sample& sample) {
      return estimate_microseconds(group.task, sample.choice, gpu, model);
    });
    const double regret = chosen.microseconds / group.best;
    log_sum += std::log(regret);
    if (regret > kWorthListing)
      std::cerr << Timing{group.product, chosen.choice, chosen.microseconds} << " is " << regret
                << " of the best\n";
  }
  std::cerr << "geometric mean of chosen over best: "
            << std::exp(log_sum / static_cast<double>(groups.size())) << '\n';
}

void write_source(const CostModel& model, std::ostream& source) {
  const auto write_list = [&](const auto& costs) {
    for (size_t i = 0; i < costs.size(); ++i) {
      source << (i == 0       ? "{"
                 : i % 9 == 0 ? ",\n               "
                              : ", ")
             << std::setprecision(4) << costs[i];
    }
    source << '}';
  };
  source << "// Written by `tcmm_calibrate fit`.\n#include \"plan/cost.h\"\n\nnamespace tcmm {\n\n"
            "const CostModel& fitted_cost_model() {\n  // clang-format off\n"
            "  static constexpr CostModel kModel{\n    .shared = ";
  write_list(model.shared);
  source << ",\n    .rows = {{\n";
  for (const CostModel::Row& row : model.rows) {
    source << "      {\"" << row.name << "\", ";
    write_list(row.costs);
    source << "},\n";
  }
  source << "    }}};\n  // clang-format on\n"
            "  static_assert(kModel.follows_table(), \"give each row of the table its costs, in "
            "order\");\n"
            "  return kModel;\n}\n\n}  // namespace tcmm\n";
}

}  // namespace

void fit(std::istream& timings, std::ostream& source) {
  const Gpu gpu = known_gpu("H100");
  const std::vector<Group> groups = read_groups(timings, gpu);
  CostModel model = fitted_cost_model();
  double current = loss(groups, model, gpu);
  double damping = 0.1;
  for (int iteration = 0; iteration < kIterations && damping < 1e3; ++iteration) {
    const std::vector<Vector> system = linearise(groups, model, gpu);
    while (damping < 1e3) {
      const CostModel trial = stepped(model, system, damping);
      const double next = loss(groups, trial, gpu);
      damping *= next < current ? 0.3 : 4;
      if (next < current) {
        model = trial;
        current = next;
        break;
      }
    }
  }
  report_regret(groups, model, gpu);
  std::cerr << "loss: " << current << '\n';
  write_source(model, source);
}

}  // namespace tcmm::calibrate
