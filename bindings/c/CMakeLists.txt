xferplan_add_part(xferplan_c *.cpp)
