xferplan_add_part(xferplan_planner *.cpp profile/*.cpp routes/*.cpp)
