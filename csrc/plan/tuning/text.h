#pragma once

#include <map>
#include <string>

#include "plan/choice.h"
#include "plan/task.h"

// Tasks and choices as a tuning file spells them.
namespace tcmm {

/// The members of a flat JSON object, each value as JSON text. Python parses the file.
using Members = std::map<std::string, std::string>;

/// With every field, except the optional ones that have their defaults.
Members members_of(Task task);
Members members_of(Choice choice);

/// Each throws a Refusal that names a member which is missing, unknown or of the wrong kind.
Task read_task(const Members& members);

/// Also throws if the choice could never run `task`.
Choice read_choice(const Members& members, const Task& task);

}  // namespace tcmm
