xferplan_require(python3 Python3 COMPONENTS Interpreter)
add_test(NAME scripts.performance_tables COMMAND Python3::Interpreter -B -m unittest performance_tables_test
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(scripts.performance_tables PROPERTIES ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/scripts)
