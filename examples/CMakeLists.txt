# Builds build/examples/xferplan_<name> from .cpp and .cu files, as a user would, and runs it as a test.
function(xferplan_add_example name)
  set(target xferplan_${name})
  add_executable(${target} ${ARGN})
  target_link_libraries(${target} PRIVATE xferplan::xferplan CUDA::cudart_static)
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-Wconversion>")
  xferplan_configure_simple_kernels(${target})
  add_test(NAME example.${name} COMMAND ${target})
  # An example exits with 77 if there is no GPU.
  set_tests_properties(example.${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 120 RUN_SERIAL ON)
endfunction()

xferplan_add_example(slow_download slow_download.cpp slow_download_kernel.cu)
xferplan_add_example(cache_simulator cache_simulator/main.cpp cache_simulator/cache.cu)
