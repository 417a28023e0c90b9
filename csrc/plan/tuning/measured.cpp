#include "plan/tuning/measured.h"

#include <atomic>
#include <mutex>
#include <vector>

namespace tcmm {
namespace {

struct Tunings {
  std::mutex mutex;
  std::vector<Tuning> cards;
};

Tunings& tunings() {
  static Tunings state;
  return state;
}

std::atomic<int64_t> changes = 0;
thread_local std::optional<std::pair<Task, Choice>> trial_of_thread;

bool is_for(const Tuning& tuning, const Gpu& gpu) {
  return tuning.gpu_name == gpu.name && tuning.capability == gpu.capability &&
         tuning.sm_count == gpu.sm_count;
}

}  // namespace

void load_tuning(Tuning tuning) {
  Tunings& state = tunings();
  const std::scoped_lock lock(state.mutex);
  const Gpu gpu{tuning.gpu_name, tuning.capability, tuning.sm_count};
  std::erase_if(state.cards, [&](const Tuning& earlier) { return is_for(earlier, gpu); });
  state.cards.push_back(std::move(tuning));
  ++changes;
}

void unload_tunings() {
  Tunings& state = tunings();
  const std::scoped_lock lock(state.mutex);
  state.cards.clear();
  ++changes;
}

void set_trial(const std::optional<std::pair<Task, Choice>>& trial) {
  trial_of_thread = trial;
  ++changes;
}

std::optional<Measured> find_measured(const Task& task, const Gpu& gpu) {
  if (changes == 0) return std::nullopt;
  if (trial_of_thread && trial_of_thread->first == task)
    return Measured{trial_of_thread->second, true};
  Tunings& state = tunings();
  const std::scoped_lock lock(state.mutex);
  for (const Tuning& tuning : state.cards) {
    if (!is_for(tuning, gpu)) continue;
    if (const auto found = tuning.tasks.find(task); found != tuning.tasks.end())
      return found->second;
  }
  return std::nullopt;
}

int64_t tuning_changes() { return changes; }

}  // namespace tcmm
