xferplan_add_part(xferplan_planner *.cpp profile/*.cpp routes/*.cpp)

# Only the headers: linking Debian's target would make every user install toml++'s shared library.
get_target_property(toml_include_dirs tomlplusplus::tomlplusplus INTERFACE_INCLUDE_DIRECTORIES)
target_include_directories(xferplan_planner SYSTEM PRIVATE ${toml_include_dirs})
