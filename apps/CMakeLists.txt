add_subdirectory(benchmarks)

find_package(CLI11 CONFIG REQUIRED)

file(GLOB_RECURSE command_sources CONFIGURE_DEPENDS rondo/*.cpp)
list(FILTER command_sources EXCLUDE REGEX "/rondo/generation/[^/]*$")
add_executable(rondo_command ${command_sources})
rondo_settings(rondo_command)
set_target_properties(rondo_command PROPERTIES OUTPUT_NAME rondo)
target_link_libraries(rondo_command PRIVATE
  rondo CLI11::CLI11 nlohmann_json::nlohmann_json fmt::fmt Threads::Threads)
if(TARGET rondo_onnx)
  target_link_libraries(rondo_command PRIVATE rondo_onnx)
  target_compile_definitions(rondo_command PRIVATE RONDO_HAS_ONNX)
endif()
if(TARGET rondo_generate)
  target_sources(rondo_command PRIVATE rondo/generation/verb.cpp)
  target_compile_definitions(rondo_command PRIVATE RONDO_HAS_GENERATE)
  target_link_libraries(rondo_command PRIVATE rondo_generate)
endif()
foreach(module rondo_cuda rondo_mpi rondo_ucx)
  if(TARGET ${module})
    add_dependencies(rondo_command ${module})
  endif()
endforeach()
# This file runs once, and optimising CLI11 would double the time that it takes to compile.
set_source_files_properties(rondo/arguments.cpp PROPERTIES COMPILE_OPTIONS -O0)

if(TARGET rondo_generate)
  add_executable(rondo-probe-text probes/text.cpp)
  rondo_settings(rondo-probe-text)
  target_link_libraries(rondo-probe-text PRIVATE rondo_generate nlohmann_json::nlohmann_json)
  # Only the library's time is measured, and optimising the JSON here would slow the build.
  target_compile_options(rondo-probe-text PRIVATE -Og)
endif()

add_subdirectory(examples)
add_subdirectory(stress)
