xferplan_add_part(xferplan_base *.cpp)
