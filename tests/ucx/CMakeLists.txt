# Real processes, in two network namespaces.

add_executable(test_ucx_transport transport.cpp)
rondo_settings(test_ucx_transport)
rondo_use_internals(test_ucx_transport)
target_link_libraries(test_ucx_transport PRIVATE rondo_internal)
set_target_properties(test_ucx_transport PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests BUILD_RPATH ${PROJECT_BINARY_DIR}/lib)
add_dependencies(test_ucx_transport rondo_ucx)

foreach(name transport results lost_processes healing secrets interfaces)
  add_test(NAME ucx_${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/hosts.sh ${name}
    $<TARGET_FILE:rondo_command> $<TARGET_FILE:test_ucx_transport>)
  set_tests_properties(ucx_${name} PROPERTIES TIMEOUT 300 SKIP_RETURN_CODE 77 RUN_SERIAL ON)
endforeach()
