xferplan_add_part(xferplan_calibrate */*.cpp)
target_link_libraries(xferplan_calibrate PUBLIC xferplan_engine PRIVATE Eigen3::Eigen)
