#include "plan/tuning/shortlist.h"

#include <algorithm>
#include <array>
#include <utility>

#include "plan/ranking.h"

namespace tcmm {
namespace {

constexpr size_t kMostChoices = 24;

/// The model errs more between configurations than within one, so the list favours variety.
constexpr int kMostOfOneConfig = 4;

/// Over the least estimate. The model is an H100's, so it is trusted only this far.
constexpr double kSlowest = 3;

}  // namespace

std::vector<Choice> shortlist(const Task& task, const Gpu& gpu) {
  if (std::min({task.m, task.n, task.k, task.matrices}) == 0) return {};
  std::vector<std::pair<double, Choice>> ranked;
  for (const Choice& choice : candidates(task, gpu)) {
    if (choice.config().facts().units != Units::Library)
      ranked.emplace_back(ranked_microseconds(task, choice, gpu), choice);
  }
  std::ranges::stable_sort(ranked, {}, &std::pair<double, Choice>::first);

  std::vector<Choice> choices;
  std::array<int, kConfigCount> taken{};
  for (const auto& [microseconds, choice] : ranked) {
    if (choices.size() == kMostChoices || microseconds > kSlowest * ranked.front().first) break;
    if (taken[choice.config_index]++ < kMostOfOneConfig) choices.push_back(choice);
  }
  return choices;
}

}  // namespace tcmm
