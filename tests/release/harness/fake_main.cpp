// The command line on the fake device, with small pools of memory.

#include <iostream>

#include "base/units.hpp"
#include "cli/cli.hpp"

int main(int count, char** words) {
  return xferplan::cli::run({words + 1, words + count},
                            {std::cout, std::cerr, false, {}, 4 * xferplan::detail::kMiB});
}
