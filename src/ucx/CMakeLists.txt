# librondo_ucx.so, which the core library loads when a job has a process on another host.

file(GLOB module_sources CONFIGURE_DEPENDS *.cpp)
add_library(rondo_ucx MODULE ${module_sources})
rondo_settings(rondo_ucx)
set_target_properties(rondo_ucx PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_include_directories(rondo_ucx PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(rondo_ucx PRIVATE RONDO_VERSION="${PROJECT_VERSION}")
target_link_libraries(rondo_ucx PRIVATE
  ucx::ucp ucx::ucs ${RONDO_UCM_LIBRARY} Boost::headers Threads::Threads)
