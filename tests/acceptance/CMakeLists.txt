# These use the command as people do, and check it against NumPy, Graphviz and a JSON Schema
# validator.

function(rondo_has_test_modules result python)
  execute_process(COMMAND ${python} -c "import jsonschema, numpy, yaml" RESULT_VARIABLE status ERROR_QUIET)
  if(NOT status EQUAL 0)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_program(RONDO_TEST_PYTHON python3 VALIDATOR rondo_has_test_modules REQUIRED)

set(environment RONDO_BUILD=${PROJECT_BINARY_DIR} CXX=${CMAKE_CXX_COMPILER})
if(TARGET rondo_mpi)
  list(APPEND environment RONDO_MPIRUN=${MPIEXEC_EXECUTABLE})
endif()
set(subjects data datasets demos docs epochs expressions healing inside layers messages models
  processes random schema table_models tables)
if(TARGET rondo_generate)
  list(APPEND subjects generate)
endif()
foreach(name IN LISTS subjects)
  add_test(NAME acceptance_${name} COMMAND ${RONDO_TEST_PYTHON} -B -m unittest test_${name}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(acceptance_${name} PROPERTIES TIMEOUT 1200 ENVIRONMENT "${environment}")
endforeach()
set_tests_properties(acceptance_demos acceptance_docs acceptance_schema PROPERTIES LABELS long)
