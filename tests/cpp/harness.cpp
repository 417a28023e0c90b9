#include "harness.h"

#include <iostream>
#include <stdexcept>
#include <utility>
#include <vector>

#include "core/error.h"

namespace tcmm::test {
namespace {

auto& tests() {
  static std::vector<std::pair<std::string_view, void (*)()>> all;
  return all;
}

}  // namespace

Registration::Registration(std::string_view name, void (*body)()) {
  tests().emplace_back(name, body);
}

void expect(bool condition, std::string_view note, std::source_location where) {
  if (!condition) throw std::logic_error(concat(where.file_name(), ":", where.line(), " ", note));
}

}  // namespace tcmm::test

int main() {
  int failed = 0;
  for (const auto& [name, body] : tcmm::test::tests()) {
    try {
      body();
    } catch (const std::exception& error) {
      std::cout << "FAILED " << name << ": " << error.what() << '\n';
      ++failed;
    }
  }
  std::cout << std::ssize(tcmm::test::tests()) - failed << " passed, " << failed << " failed\n";
  return failed == 0 ? 0 : 1;
}
