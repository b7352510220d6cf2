# These hold the library's code themselves, and so must be shown where the modules are.
set(CMAKE_BUILD_RPATH $ORIGIN/../lib)

# The harness is a library, so that tests can reach its parts.
file(GLOB harness_sources CONFIGURE_DEPENDS
  *.cpp healing/*.cpp passes/*.cpp processes/*.cpp replicas/*.cpp standing/*.cpp)
add_library(rondo_stress_harness STATIC ${harness_sources})
rondo_settings(rondo_stress_harness)
rondo_use_internals(rondo_stress_harness)
target_include_directories(rondo_stress_harness PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(rondo_stress_harness PUBLIC rondo_internal rondo_card_work)

file(GLOB stress_sources CONFIGURE_DEPENDS command/*.cpp)
add_executable(rondo_stress ${stress_sources})
rondo_settings(rondo_stress)
rondo_use_internals(rondo_stress)
set_target_properties(rondo_stress PROPERTIES OUTPUT_NAME rondo-stress)
target_link_libraries(rondo_stress PRIVATE
  rondo_stress_harness CLI11::CLI11 TBB::tbb Threads::Threads)
set_source_files_properties(command/arguments.cpp PROPERTIES COMPILE_OPTIONS -O0)
