# Real processes, under mpirun.

foreach(name host guest)
  add_executable(test_mpi_${name} ${name}.cpp)
  rondo_settings(test_mpi_${name})
  rondo_use_internals(test_mpi_${name})
  target_link_libraries(test_mpi_${name} PRIVATE rondo_internal)
  set_target_properties(test_mpi_${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests BUILD_RPATH ${PROJECT_BINARY_DIR}/lib)
  add_dependencies(test_mpi_${name} rondo_mpi)
endforeach()
target_link_libraries(test_mpi_host PRIVATE MPI::MPI_CXX)

function(rondo_mpi_test name)
  add_test(NAME mpi_${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/mpirun.sh ${name}
    ${MPIEXEC_EXECUTABLE} $<TARGET_FILE:rondo_command> $<TARGET_FILE:test_mpi_host>
    $<TARGET_FILE:test_mpi_guest> ${PROJECT_SOURCE_DIR}/config/fashion_mnist.yaml)
  set_tests_properties(mpi_${name} PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77 RUN_SERIAL ON)
endfunction()

foreach(name results failures differences lost_processes checkpoints together host guest exits
    launchers bench huge training two_hosts)
  rondo_mpi_test(${name})
endforeach()
