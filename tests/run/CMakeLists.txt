# A sanitized library cannot serve an ordinary program.
if(XFERPLAN_SANITIZE)
  return()
endif()
xferplan_require(libgmock-dev GTest)
xferplan_require(python3 Python3 COMPONENTS Interpreter)
set(fakes ${CMAKE_CURRENT_BINARY_DIR}/fakes)

foreach(source IN ITEMS fake_caller fake_runtime fake_system)
  add_library(xferplan_${source} OBJECT ${source}.cpp)
  xferplan_configure(xferplan_${source})
  target_include_directories(xferplan_${source} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  set_target_properties(xferplan_${source} PROPERTIES CXX_VISIBILITY_PRESET default)
endforeach()

# Links one of those objects into a library with that file name and version script.
function(xferplan_add_fake file source version_script)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${file}.map)
  file(GENERATE OUTPUT ${script} CONTENT "${version_script}")
  add_library(fake_${file} SHARED $<TARGET_OBJECTS:xferplan_${source}>)
  target_link_libraries(fake_${file} PRIVATE ${ARGN} ${CMAKE_DL_LIBS})
  target_link_options(fake_${file} PRIVATE LINKER:--version-script=${script})
  set_target_properties(fake_${file} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY $<1:${fakes}> OUTPUT_NAME ${file} PREFIX "" SUFFIX "")
endfunction()

# Wheels bring copies of the runtime under other names, as "b" here.
foreach(runtime IN ITEMS 12 13 13b 14)
  string(SUBSTRING ${runtime} 0 2 major)
  xferplan_add_fake(libcudart.so.${runtime} fake_runtime "libcudart.so.${major} { global: cuda*; };")
  xferplan_add_fake(caller.${runtime} fake_caller "{ global: *; };" fake_libcudart.so.${runtime})
endforeach()
xferplan_add_fake(wrapper fake_runtime "{ global: cudaMemcpy; local: *; };")
xferplan_add_fake(libcuda.so.1 fake_system "{ global: cu*; local: *; };")
xferplan_add_fake(planner fake_system "{ global: xferplan_*; local: *; };")
set_target_properties(fake_planner PROPERTIES NO_SONAME ON)
target_link_options(fake_planner PRIVATE LINKER:-soname=$<TARGET_SONAME_FILE_NAME:xferplan>)

foreach(suite IN ITEMS decisions processes summary)
  add_test(NAME run.${suite} COMMAND Python3::Interpreter -B -m unittest ${suite}_test
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(run.${suite} PROPERTIES TIMEOUT 300 ENVIRONMENT
    "PROGRAM=$<TARGET_FILE:xferplan_cli>;PRELOAD=$<TARGET_FILE:xferplan_preload>;FAKES=${fakes}")
endforeach()

# An ordinary CUDA program. That it passes alone shows that what it expects is what CUDA does.
add_executable(xferplan_run_gpu_tests gpu_test.cpp ../gpu/kernels.cu ../gpu/mapped_parts.cpp)
xferplan_configure(xferplan_run_gpu_tests)
xferplan_configure_simple_kernels(xferplan_run_gpu_tests)
target_compile_options(xferplan_run_gpu_tests PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
target_link_libraries(xferplan_run_gpu_tests PRIVATE CUDA::cudart GTest::gtest_main)
set_target_properties(xferplan_run_gpu_tests PROPERTIES CUDA_RUNTIME_LIBRARY Shared)
add_test(NAME gpu.run.alone COMMAND xferplan_run_gpu_tests)
add_test(NAME gpu.run.plain COMMAND xferplan_cli run -- $<TARGET_FILE:xferplan_run_gpu_tests>)
add_test(NAME gpu.run.summary COMMAND xferplan_cli run --summary -- $<TARGET_FILE:xferplan_run_gpu_tests>)
set_tests_properties(gpu.run.alone gpu.run.plain gpu.run.summary PROPERTIES
  RUN_SERIAL ON SKIP_REGULAR_EXPRESSION "there is no GPU" TIMEOUT 300)
