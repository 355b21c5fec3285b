# Precompiled headers. Each set is compiled once, and shared by all the targets that ask for it.
# -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON turns them off. So does a compiler launcher, unless that variable is set:
# with its default settings, ccache caches nothing that uses one.
if(CMAKE_CXX_COMPILER_LAUNCHER AND NOT DEFINED CMAKE_DISABLE_PRECOMPILE_HEADERS)
  set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)
endif()

# xferplan_add_header_set(NAME [OPTIONS option...] [HEADERS header...] [LIBRARIES library...])
# Precompiles precompiled.hpp and those headers, for source files that are compiled with those options.
function(xferplan_add_header_set name)
  if(CMAKE_DISABLE_PRECOMPILE_HEADERS)
    return()
  endif()
  cmake_parse_arguments(arg "" "" "OPTIONS;HEADERS;LIBRARIES" ${ARGN})
  set(target xferplan_${name}_headers)
  file(CONFIGURE OUTPUT ${target}.cpp CONTENT "")
  add_library(${target} OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/${target}.cpp)
  xferplan_configure(${target})
  target_compile_options(${target} PRIVATE ${arg_OPTIONS})
  target_link_libraries(${target} PRIVATE ${arg_LIBRARIES})
  target_precompile_headers(${target} PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.hpp ${arg_HEADERS})
  set_target_properties(${target} PROPERTIES XFERPLAN_SOURCE_OPTIONS "${arg_OPTIONS}")
endfunction()

# Compiles the target with that set of headers.
function(xferplan_use_header_set target name)
  if(CMAKE_DISABLE_PRECOMPILE_HEADERS)
    return()
  endif()
  target_precompile_headers(${target} REUSE_FROM xferplan_${name}_headers)
  # A program would get -fPIE, with which the compiler refuses a header that was compiled with -fPIC.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fPIC>)
  # At the end of the caller's CMakeLists.txt, when every source file has its options.
  cmake_language(EVAL CODE "cmake_language(DEFER CALL xferplan_skip_mismatched_sources ${target} ${name})")
endfunction()

# The compiler also refuses a header from another optimisation level, so files with other options go without.
function(xferplan_skip_mismatched_sources target name)
  get_property(expected TARGET xferplan_${name}_headers PROPERTY XFERPLAN_SOURCE_OPTIONS)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    get_property(options SOURCE ${source} PROPERTY COMPILE_OPTIONS)
    if(NOT "${options}" STREQUAL "${expected}")
      set_source_files_properties(${source} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
    endif()
  endforeach()
endfunction()
