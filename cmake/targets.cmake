set(XFERPLAN_CUDA_ARCHITECTURES all CACHE STRING "GPU architectures to build kernels for, as CMake names them")
if(XFERPLAN_CUDA_ARCHITECTURES STREQUAL "all")
  # Asked of nvcc itself, since CMake's own list stops at the toolkits that it knew.
  execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} --list-gpu-code OUTPUT_VARIABLE gpu_codes)
  string(REGEX MATCHALL "[0-9]+" gpu_codes "${gpu_codes}")
  list(SORT gpu_codes COMPARE NATURAL)
  list(GET gpu_codes -1 newest_gpu_code)
  list(TRANSFORM gpu_codes APPEND -real)
  set(XFERPLAN_CUDA_ARCHITECTURES ${gpu_codes} ${newest_gpu_code}-virtual)
endif()

set(xferplan_fmt fmt::fmt-header-only)
if(XFERPLAN_SANITIZE)
  # Instrumenting all of fmt anew in each source file would take most of the build's time.
  set(xferplan_fmt fmt::fmt)
  # g++ defines __SANITIZE_ADDRESS__ and __SANITIZE_THREAD__, but clang 19 does not.
  if(XFERPLAN_SANITIZE MATCHES "address|thread" AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    string(TOUPPER ${CMAKE_MATCH_0} sanitizer)
    add_compile_definitions(__SANITIZE_${sanitizer}__)
  endif()
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=${XFERPLAN_SANITIZE};-fno-sanitize-recover=all>")
  add_link_options(-fsanitize=${XFERPLAN_SANITIZE})
endif()

# The settings that all of the project's own code is compiled with.
function(xferplan_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-Wconversion>")
  # clang's -Wconversion takes in signs too, and it reports what g++ 12's std::stable_sort uses inside.
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANG_AND_ID:CXX,Clang>:-Wno-sign-conversion;-Wno-deprecated-declarations>")
  # A parent project that sets no build type still wants fast copies.
  target_compile_options(${target} PRIVATE $<$<CONFIG:>:-O2>)
  target_link_libraries(${target} PUBLIC ${xferplan_fmt})
  set_target_properties(${target} PROPERTIES
    CUDA_ARCHITECTURES "${XFERPLAN_CUDA_ARCHITECTURES}"
    CUDA_STANDARD 17
    CUDA_VISIBILITY_PRESET hidden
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
