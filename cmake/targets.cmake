if(XFERPLAN_SANITIZE)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=${XFERPLAN_SANITIZE};-fno-sanitize-recover=all>")
  add_link_options(-fsanitize=${XFERPLAN_SANITIZE})
endif()

# The settings that all of the project's own code is compiled with.
function(xferplan_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-Wconversion>")
  target_link_libraries(${target} PUBLIC fmt::fmt-header-only)
  set_target_properties(${target} PROPERTIES
    CXX_EXTENSIONS OFF
    CXX_VISIBILITY_PRESET hidden
    POSITION_INDEPENDENT_CODE ON
    VISIBILITY_INLINES_HIDDEN ON)
endfunction()

# A static library of the source files that match the given patterns.
function(xferplan_add_part target)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  add_library(${target} STATIC ${sources})
  xferplan_configure(${target})
endfunction()
