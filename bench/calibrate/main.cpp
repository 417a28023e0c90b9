#include <exception>
#include <iostream>
#include <string>
#include <vector>

#include "commands.h"

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() == 3 && words[0] == "measure") {
    return tcmm::calibrate::measure(std::cin, std::cout, std::stoi(words[1]), std::stoi(words[2]))
               ? 0
               : 1;
  }
  if (words.size() == 1 && words[0] == "fit") {
    tcmm::calibrate::fit(std::cin, std::cout);
    return 0;
  }
  std::cerr << "usage: tcmm_calibrate measure CANDIDATES ROUNDS < cases > timings\n"
               "       tcmm_calibrate fit < timings > fitted_costs.cpp\n";
  return 2;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
