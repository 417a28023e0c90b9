#pragma once

#include <ATen/core/Dict.h>

#include <string>

#include "plan/tuning/text.h"

// The members of a task or a choice, as they pass to and from Python.
namespace tcmm::ops {

using MemberDict = c10::Dict<std::string, std::string>;

inline MemberDict to_dict(const Members& members) {
  MemberDict dict;
  for (const auto& [name, text] : members) dict.insert(name, text);
  return dict;
}

inline Members to_members(const MemberDict& dict) {
  Members members;
  for (const auto& member : dict) members.emplace(member.key(), member.value());
  return members;
}

}  // namespace tcmm::ops
