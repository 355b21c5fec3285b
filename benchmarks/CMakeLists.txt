xferplan_require(libbenchmark-dev benchmark)

file(GLOB sources CONFIGURE_DEPENDS *.cpp *.cu)
add_executable(xferplan_benchmarks ${sources})
xferplan_configure(xferplan_benchmarks)
xferplan_configure_simple_kernels(xferplan_benchmarks)
xferplan_use_header_set(xferplan_benchmarks standard)
# The shared library comes first, so that it is what gets measured. The static libraries supply only helpers.
target_link_libraries(xferplan_benchmarks PRIVATE xferplan xferplan_calibrate xferplan_cuda benchmark::benchmark_main)
