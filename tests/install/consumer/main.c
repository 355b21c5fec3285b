/* Runs with no GPU visible. It plans, and gets a status where C++ would throw. */

#include <stdio.h>
#include <xferplan.h>

int main(void) {
  const xferplan_request request = {.struct_size = sizeof request, .bytes = 1 << 30};
  xferplan_plan plan = {.struct_size = sizeof plan};
  xferplan_planner* planner = NULL;
  if (xferplan_planner_create(NULL, &planner) != XFERPLAN_OK ||
      xferplan_choose_plan(planner, &request, &plan) != XFERPLAN_OK || plan.route != XFERPLAN_ROUTE_STAGED) {
    return 1;
  }
  xferplan_planner_destroy(planner);

  const char from = 1;
  char to = 0;
  const int32_t status = xferplan_copy(&to, &from, 1, NULL, NULL, NULL);
  puts(xferplan_error_message());
  return (status == XFERPLAN_ERROR_NO_DRIVER || status == XFERPLAN_ERROR_NO_DEVICE) &&
                 xferplan_error_cuda_status() != 0
             ? 0
             : 1;
}
