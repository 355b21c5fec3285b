# An outside project, which takes xferplan from GIT_URL if that is set, and else from an install.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

function(read_settings result)
  get_directory_property(options COMPILE_OPTIONS)
  get_directory_property(link_options LINK_OPTIONS)
  set(${result} "${CMAKE_BUILD_TYPE}|${CMAKE_CXX_FLAGS}|${CMAKE_CXX_STANDARD}|${CMAKE_EXPORT_COMPILE_COMMANDS}|\
${CMAKE_MODULE_PATH}|${BUILD_TESTING}|${BUILD_SHARED_LIBS}|${options}|${link_options}" PARENT_SCOPE)
endfunction()

read_settings(before)
if(GIT_URL)
  include(FetchContent)
  FetchContent_Declare(xferplan GIT_REPOSITORY ${GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(xferplan)
else()
  find_package(xferplan ${WANTED_VERSION} REQUIRED)
endif()
read_settings(after)

if(NOT before STREQUAL after)
  message(FATAL_ERROR "xferplan changed its parent's settings from ${before} to ${after}")
endif()
if(TARGET xferplan_tests OR TARGET xferplan_cli)
  message(FATAL_ERROR "xferplan added more than its library to its parent")
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE xferplan::xferplan)
