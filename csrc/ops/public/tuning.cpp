// The operators with which torch_tcmm/tuning tries a choice, and loads a tuning.
#include <ATen/core/Dict.h>
#include <torch/library.h>

#include <string>
#include <string_view>
#include <tuple>

#include "core/error.h"
#include "ops/backend/trial.h"
#include "plan/tuning/measured.h"
#include "plan/tuning/shortlist.h"
#include "plan/tuning/text.h"

namespace tcmm::ops {
namespace {

using MemberDict = c10::Dict<std::string, std::string>;
using MemberDicts = c10::List<MemberDict>;

MemberDict to_dict(const Members& members) {
  MemberDict dict;
  for (const auto& [name, text] : members) dict.insert(name, text);
  return dict;
}

Members to_members(const MemberDict& dict) {
  Members members;
  for (const auto& member : dict) members.emplace(member.key(), member.value());
  return members;
}

/// Checks every entry, and with `loads` then loads them all.
void read_tuning(std::string gpu_name, int64_t capability, int64_t sm_count,
                 const MemberDicts& tasks, const MemberDicts& choices,
                 const c10::List<std::optional<bool>>& beats_pytorch, bool loads) {
  Tuning tuning{std::move(gpu_name), static_cast<int>(capability), static_cast<int>(sm_count)};
  for (size_t index = 0; index < tasks.size(); ++index) {
    try {
      const Task task = read_task(to_members(tasks.get(index)));
      const Choice choice = read_choice(to_members(choices.get(index)), task);
      if (!tuning.tasks.emplace(task, Measured{choice, beats_pytorch.get(index)}).second)
        refuse("its task is that of an earlier entry");
    } catch (const Refusal& refusal) {
      const std::string_view cause = refusal.what();
      refuse("entry ", index + 1, ":", cause.substr(cause.find(' ')));  // Without its "tcmm:"
    }
  }
  if (loads) load_tuning(std::move(tuning));
}

/// With a task and a choice, this thread runs the one with the other.
void begin_trial(const std::optional<MemberDict>& task, const std::optional<MemberDict>& choice) {
  std::optional<std::pair<Task, Choice>> tried;
  if (task && choice) {
    const Task parsed = read_task(to_members(*task));
    tried.emplace(parsed, read_choice(to_members(*choice), parsed));
  }
  set_trial(tried);
  trial().emplace();
}

/// The task of the trial's last product, the choices to time, and whether PyTorch is one more.
std::tuple<MemberDict, MemberDicts, bool> tried_task() {
  const std::optional<Trial>& tried = trial();
  if (!tried || !tried->task) return {MemberDict(), MemberDicts(), false};
  if (tried->gpu.has_carveout) refuse("a tuning does not apply while SMs are carved out");
  MemberDicts choices;
  for (const Choice& choice : shortlist(*tried->task, tried->gpu))
    choices.push_back(to_dict(members_of(choice)));
  return {to_dict(members_of(*tried->task)), choices, tried->pytorch_could_run};
}

void end_trial() {
  set_trial(std::nullopt);
  trial().reset();
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(tcmm, library) {
  library.def(
      "_read_tuning(str gpu, int capability, int sms, Dict(str, str)[] tasks, "
      "Dict(str, str)[] choices, bool?[] beats_pytorch, bool loads) -> ()",
      &read_tuning);
  library.def("_unload_tunings() -> ()", &unload_tunings);
  library.def("_begin_trial(Dict(str, str)? task, Dict(str, str)? choice) -> ()", &begin_trial);
  library.def("_tried_task() -> (Dict(str, str), Dict(str, str)[], bool)", &tried_task);
  library.def("_end_trial() -> ()", &end_trial);
}

}  // namespace tcmm::ops
