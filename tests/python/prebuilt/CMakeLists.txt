# Stands in for the project when scripts/test-python makes a wheel, so that nothing is compiled again.
cmake_minimum_required(VERSION 3.22)
project(xferplan_prebuilt NONE)
install(SCRIPT ${BUILD_DIR}/cmake_install.cmake ALL_COMPONENTS)
