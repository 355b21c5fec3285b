// Runs with no GPU visible. It plans, and catches the library's typed error.

#include <iostream>
#include <xferplan/xferplan.hpp>

int main() {
  const xferplan::Plan plan = xferplan::Planner(xferplan::Profile::embedded()).plan({.bytes = 1U << 30});
  std::cout << to_string(plan) << '\n';
  if (plan.route != xferplan::Route::staged) {
    return 1;
  }
  try {
    const char from = 1;
    char to = 0;
    xferplan::plan_and_copy(&to, &from, 1);
  } catch (const xferplan::Error& error) {
    std::cout << error.what() << '\n';
    const xferplan::ErrorCode code = error.code();
    return code == xferplan::ErrorCode::no_driver || code == xferplan::ErrorCode::no_device ? 0 : 1;
  }
  return 1;
}
