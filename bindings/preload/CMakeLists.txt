# Every process of a run loads this, so it needs the C library alone. A C++ library loaded this early would
# also displace the one that a program brings along.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(xferplan_preload MODULE ${sources})
xferplan_configure(xferplan_preload)
target_compile_options(xferplan_preload PRIVATE -fno-exceptions -fno-sanitize=all)
target_compile_definitions(xferplan_preload PRIVATE XFERPLAN_SONAME="$<TARGET_SONAME_FILE_NAME:xferplan>")
target_include_directories(xferplan_preload SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(xferplan_preload PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
target_link_options(xferplan_preload PRIVATE -fno-sanitize=all
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--as-needed LINKER:--no-undefined)
add_dependencies(xferplan_preload xferplan)

# It lies at the same place beside the program in the build tree and in an install.
file(RELATIVE_PATH folder_from_program ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
cmake_path(SET build_folder NORMALIZE ${PROJECT_BINARY_DIR}/bin/${folder_from_program})
set_target_properties(xferplan_preload PROPERTIES
  BUILD_RPATH "$ORIGIN;$<TARGET_FILE_DIR:xferplan>"
  INSTALL_RPATH $ORIGIN
  LIBRARY_OUTPUT_DIRECTORY $<1:${build_folder}>
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_compile_definitions(xferplan_cli PRIVATE
  XFERPLAN_PRELOAD_FROM_PROGRAM="${folder_from_program}/$<TARGET_FILE_NAME:xferplan_preload>")
add_dependencies(xferplan_cli xferplan_preload)

if(XFERPLAN_INSTALL)
  install(TARGETS xferplan_preload DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
