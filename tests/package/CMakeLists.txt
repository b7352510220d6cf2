# These meet the shared library as its users do. scripts/package-check does so for an install.

add_test(NAME package_exports COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/exports.sh
  $<TARGET_FILE:rondo> $<TARGET_FILE:rondo_internal> ${PROJECT_SOURCE_DIR}/include/rondo)

set(readme ${PROJECT_SOURCE_DIR}/README.md)
set(readme_script ${CMAKE_CURRENT_SOURCE_DIR}/readme.sh)
add_custom_command(OUTPUT readme.cpp
  COMMAND ${readme_script} extract ${readme} readme.cpp DEPENDS ${readme} ${readme_script} VERBATIM)
add_executable(test_readme readme.cpp)
target_link_libraries(test_readme PRIVATE rondo::rondo)
add_test(NAME package_readme COMMAND ${readme_script} check ${readme} $<TARGET_FILE:test_readme>)

add_library(test_plugin MODULE plugin.cpp)
target_link_libraries(test_plugin PRIVATE rondo::rondo)
target_link_options(test_plugin PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/plugin.map)
add_executable(test_host host.cpp)
target_link_libraries(test_host PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(test_host test_plugin)
add_test(NAME package_unload COMMAND test_host $<TARGET_FILE:test_plugin>)

foreach(target test_readme test_plugin test_host)
  rondo_settings(${target})
  target_compile_options(${target} PRIVATE -O0)
  set_target_properties(${target} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()
set_tests_properties(package_exports package_readme package_unload PROPERTIES TIMEOUT 300)
