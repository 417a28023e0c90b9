#pragma once

#include <source_location>
#include <string>
#include <string_view>

// Just enough of a test framework to need nothing installed.
namespace tcmm::test {

struct Registration {
  Registration(std::string_view name, void (*body)());
};

/// Ends the test unless `condition` holds.
void expect(bool condition, std::string_view note = {},
            std::source_location where = std::source_location::current());

}  // namespace tcmm::test

#define TCMM_TEST(name)                                              \
  void name();                                                       \
  const ::tcmm::test::Registration name##_registration(#name, name); \
  void name()
