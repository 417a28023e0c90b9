#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <unordered_map>

#include "core/gpu.h"
#include "plan/choice.h"
#include "plan/task_hash.h"

namespace tcmm {

/// The choices already made. Ranking takes as long as a few launches, and a server meets thousands
/// of shapes again and again.
class ChoiceCache {
 public:
  /// About 4 MB. A full cache starts afresh, which costs each task that returns one more ranking.
  static constexpr size_t kCapacity = 1 << 14;

  /// Calls `choose()` unless the answer is known. A new `generation` drops all earlier answers.
  template <class Choose>
  std::optional<Choice> get(const Task& task, const Gpu& gpu, int64_t generation, Choose choose) {
    if (generation != generation_) entries_.clear();
    generation_ = generation;
    const Key key{task, gpu};
    if (const auto found = entries_.find(key); found != entries_.end()) return found->second;
    const std::optional<Choice> choice = choose();
    if (entries_.size() == kCapacity) entries_.clear();
    entries_.emplace(key, choice);
    return choice;
  }

 private:
  struct Key {
    Task task;
    Gpu gpu;

    bool operator==(const Key&) const = default;
  };

  struct KeyHash {
    size_t operator()(const Key& key) const { return TaskHash()(key.task); }
  };

  std::unordered_map<Key, std::optional<Choice>, KeyHash> entries_;
  int64_t generation_ = 0;
};

}  // namespace tcmm
