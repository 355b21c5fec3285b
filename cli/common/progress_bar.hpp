#pragma once

#include <string>
#include <string_view>

#include "cli/common/session.hpp"
#include "engine/device/driver_scopes.hpp"

namespace xferplan::cli {

/// One line of standard error, redrawn in place and erased at the end. Silent unless that is a terminal.
class ProgressBar : detail::Immovable {
 public:
  explicit ProgressBar(const Console& console) : console_(console) {}
  ~ProgressBar() { draw(""); }

  void show(double fraction, std::string_view step);

 private:
  void draw(std::string line);

  const Console& console_;
  std::string shown_;
};

}  // namespace xferplan::cli
