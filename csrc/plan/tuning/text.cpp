#include "plan/tuning/text.h"

#include <charconv>
#include <concepts>
#include <type_traits>

#include "core/enumerators.h"
#include "core/error.h"
#include "plan/names.h"
#include "plan/tuning/fields.h"

namespace tcmm {
namespace {

template <class T>
concept Enumeration = std::is_enum_v<T>;

std::string in_quotes(std::string_view name) { return concat('"', name, '"'); }

std::string text_of(bool flag) { return flag ? "true" : "false"; }
std::string text_of(std::signed_integral auto count) { return std::to_string(count); }
std::string text_of(Enumeration auto value) { return in_quotes(name_of(value)); }
std::string text_of(ConfigIndex index) { return in_quotes(kConfigs[index.value].name); }
std::string text_of(const std::optional<ForcedKernel>& kernel) {
  return kernel ? in_quotes(name_of(*kernel)) : "null";
}

bool is_string(const std::string& text) { return text.size() > 1 && text.front() == '"'; }

// Each of these returns whether `text` is of the right kind.
bool parse(const std::string& text, bool& flag) {
  flag = text == "true";
  return flag || text == "false";
}

bool parse(const std::string& text, std::signed_integral auto& count) {
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, count);
  return error == std::errc() && stop == end && count >= 0;
}

template <Enumeration Enum>
bool parse(const std::string& text, Enum& value) {
  for (const Enum known : kEnumerators<Enum>) {
    if (text_of(known) == text) value = known;
  }
  return text_of(value) == text;
}

bool parse(const std::string& text, ConfigIndex index) {
  for (index.value = 0; index.value < kConfigCount; ++index.value) {
    if (text_of(index) == text) return true;
  }
  return false;
}

bool parse(const std::string& text, std::optional<ForcedKernel>& kernel) {
  if (is_string(text)) kernel = parse_kernel(text.substr(1, text.size() - 2));
  return is_string(text) || text == "null";
}

struct Writer {
  Members members;

  void operator()(const std::string& name, const auto& field) { members[name] = text_of(field); }

  /// Left out at its default, which must be what its type starts as.
  template <class T>
  void optional(const std::string& name, const T& field) {
    if (field != T{}) (*this)(name, field);
  }
};

struct Reader {
  const char* subject;
  Members unread;

  void operator()(const std::string& name, auto& field) {
    if (!unread.contains(name)) refuse("its ", subject, " has no '", name, "'");
    optional(name, field);
  }

  void optional(const std::string& name, auto& field) {
    const auto member = unread.extract(name);
    if (member && !parse(member.mapped(), field))
      refuse("its ", subject, "'s '", name, "' cannot be ", member.mapped());
  }
};

template <class T>
Members write(T& value) {
  Writer writer;
  for_each_field(value, writer);
  return writer.members;
}

template <class T>
T read(const char* subject, const Members& members) {
  T value;
  Reader reader{subject, members};
  for_each_field(value, reader);
  if (!reader.unread.empty())
    refuse("its ", subject, " has the unknown member '", reader.unread.begin()->first, "'");
  return value;
}

}  // namespace

Members members_of(Task task) { return write(task); }

Members members_of(Choice choice) { return write(choice); }

Task read_task(const Members& members) { return read<Task>("task", members); }

Choice read_choice(const Members& members, const Task& task) {
  const auto choice = read<Choice>("choice", members);
  const Config& config = choice.config();
  if (!config.serves(task.dtype)) refuse(config.name, " does not take ", name_of(task.dtype));
  const bool is_split = choice.split_k != SplitK::None;
  if (choice.splits < 1 || choice.splits > task.k || (choice.splits > 1 && !is_split))
    refuse("its choice's 'splits' cannot be ", choice.splits);
  if (is_split && !task.options.may_split_k())
    refuse("its choice splits K, which its task forbids");
  return choice;
}

}  // namespace tcmm
