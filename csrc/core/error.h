#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

namespace tcmm {

/// A request that tcmm refuses, or a CUDA call that failed. The message names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  throw Error(concat("tcmm: ", parts...));
}

}  // namespace tcmm
