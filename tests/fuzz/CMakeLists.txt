# Only clang can build it, but clang-tidy wants its flags in every build.
add_executable(xferplan_fuzzer EXCLUDE_FROM_ALL fuzzer.cpp ../../cli/common/values.cpp ../../engine/host/environment.cpp)
xferplan_configure(xferplan_fuzzer)
target_link_libraries(xferplan_fuzzer PRIVATE xferplan_planner)

if(XFERPLAN_SANITIZE MATCHES address AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  # The tests link the same planner, so that it is compiled once.
  target_compile_options(xferplan_planner PRIVATE -fsanitize=fuzzer-no-link)
  target_compile_options(xferplan_base PRIVATE -fsanitize=fuzzer-no-link)
  # clang refuses headers that were precompiled without that option.
  set_target_properties(xferplan_planner xferplan_base PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
  target_compile_options(xferplan_fuzzer PRIVATE -fsanitize=fuzzer)
  target_link_options(xferplan_fuzzer PRIVATE -fsanitize=fuzzer)
endif()
