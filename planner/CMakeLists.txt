xferplan_add_part(xferplan_planner */*.cpp)
target_link_libraries(xferplan_planner PUBLIC xferplan_base)

# Only the headers: linking Debian's target would make every user install toml++'s shared library.
get_target_property(toml_include_dirs tomlplusplus::tomlplusplus INTERFACE_INCLUDE_DIRECTORIES)
target_include_directories(xferplan_planner SYSTEM PRIVATE ${toml_include_dirs})

set(embedded_profile ${PROJECT_SOURCE_DIR}/profiles/h100-emerald.toml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${embedded_profile})
file(READ ${embedded_profile} embedded_profile_text)
configure_file(profile/embedded.cpp.in embedded.cpp @ONLY)
target_sources(xferplan_planner PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
