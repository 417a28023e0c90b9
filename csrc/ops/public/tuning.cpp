// The operators with which torch_tcmm/tuning loads a tuning, and tries a choice.
#include <torch/library.h>

#include <string>
#include <string_view>

#include "core/error.h"
#include "ops/public/members.h"
#include "plan/tuning/measured.h"

namespace tcmm::ops {
namespace {

/// Loads all of the entries or none. Returns how many it passed over for naming a configuration
/// that this build lacks.
int64_t load_entries(std::string gpu_name, int64_t capability, int64_t sm_count,
                     const c10::List<MemberDict>& tasks, const c10::List<MemberDict>& choices,
                     const c10::List<std::optional<bool>>& beats_pytorch) {
  Tuning tuning{std::move(gpu_name), static_cast<int>(capability), static_cast<int>(sm_count)};
  int64_t passed_over = 0;
  for (size_t index = 0; index < tasks.size(); ++index) {
    try {
      const Task task = read_task(to_members(tasks.get(index)));
      const std::optional<Choice> choice = read_choice(to_members(choices.get(index)));
      if (!choice) {
        ++passed_over;
      } else if (!tuning.tasks.emplace(task, Measured{*choice, beats_pytorch.get(index)}).second) {
        refuse("its task is that of an earlier entry");
      }
    } catch (const Refusal& refusal) {
      const std::string_view cause = refusal.what();
      refuse("entry ", index + 1, ":", cause.substr(cause.find(' ')));
    }
  }
  load_tuning(std::move(tuning));
  return passed_over;
}

void begin_trial(const MemberDict& task, const MemberDict& choice) {
  set_trial(std::pair(read_task(to_members(task)), read_choice(to_members(choice)).value()));
}

void end_trial() { set_trial(std::nullopt); }

}  // namespace

TORCH_LIBRARY_FRAGMENT(tcmm, library) {
  library.def(
      "_load_tuning(str gpu, int capability, int sms, Dict(str, str)[] tasks, "
      "Dict(str, str)[] choices, bool?[] beats_pytorch) -> int",
      &load_entries);
  library.def("_unload_tunings() -> ()", &unload_tunings);
  library.def("_begin_trial(Dict(str, str) task, Dict(str, str) choice) -> ()", &begin_trial);
  library.def("_end_trial() -> ()", &end_trial);
}

}  // namespace tcmm::ops
