// The planner's cost model as C functions, which model.py calls so that SciPy can fit it.
#include <algorithm>
#include <cstring>
#include <sstream>
#include <vector>

#include "case.h"
#include "plan/cost/model.h"
#include "plan/known_gpus.h"
#include "plan/ranking.h"
#include "plan/steps/arena.h"

namespace tcmm::calibrate {
namespace {

struct Sample {
  Task task;
  Choice choice;
};

/// The candidates whose estimates are asked for.
struct Samples {
  Gpu gpu = known_gpu("H100");
  std::vector<Sample> all;
};

/// Calls `visit(costs)` for each struct of doubles in `model`, in the order of the source.
template <class Visitor>
void for_each_struct(CostModel& model, Visitor visit) {
  const auto visit_group = [&](auto& group) {
    if constexpr (requires { group.entries; }) {
      for (auto& entry : group.entries) visit(entry.costs);
    } else {
      visit(group);
    }
  };
  std::apply([&](auto&... groups) { (visit_group(groups), ...); }, model.groups());
}

}  // namespace
}  // namespace tcmm::calibrate

using namespace tcmm;
using namespace tcmm::calibrate;

#pragma GCC visibility push(default)
extern "C" {

/// Returns the number of constants. Unless `costs` is null, also writes their built-in values to
/// it.
size_t built_costs(double* costs) {
  CostModel model;
  size_t count = 0;
  for_each_struct(model, [&](const auto& group) {
    if (costs != nullptr) std::memcpy(costs + count, &group, sizeof(group));
    count += sizeof(group) / sizeof(double);
  });
  return count;
}

void* new_samples() { return new Samples; }

void delete_samples(void* samples) { delete static_cast<Samples*>(samples); }

/// Adds each named choice that the planner still offers for the case, and marks it in `added`.
/// Returns false if the case cannot be parsed.
bool add_samples(void* handle, const char* case_text, const char** names, int count,
                 bool* added) try {
  Samples& samples = *static_cast<Samples*>(handle);
  std::istringstream text(case_text);
  Case product;
  if (!(text >> product)) return false;
  const Task task =
      product.pass(unknown_workspace(), unknown_workspace(), unknown_workspace()).task;
  const std::vector<Choice> offered = candidates(task, samples.gpu);
  std::vector<std::string> offered_names(offered.size());
  std::ranges::transform(offered, offered_names.begin(),
                         [](const Choice& choice) { return name_of(choice); });
  for (int i = 0; i < count; ++i) {
    const auto index = std::ranges::find(offered_names, names[i]) - offered_names.begin();
    added[i] = index < std::ssize(offered);
    if (added[i]) samples.all.push_back({task, offered[index]});
  }
  return true;
} catch (const std::exception&) {
  return false;
}

/// Writes each sample's estimate under `costs`, which are in the order of `built_costs`.
void estimate(void* handle, const double* costs, double* microseconds) {
  const Samples& samples = *static_cast<Samples*>(handle);
  CostModel model;
  for_each_struct(model, [&](auto& group) {
    std::memcpy(static_cast<void*>(&group), costs, sizeof(group));
    costs += sizeof(group) / sizeof(double);
  });
  for (const auto& [task, choice] : samples.all)
    *microseconds++ = estimate_microseconds(task, choice, samples.gpu, model);
}
}
#pragma GCC visibility pop
