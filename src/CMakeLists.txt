file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(rondo STATIC ${sources})
add_library(rondo::rondo ALIAS rondo)
rondo_settings(rondo)
rondo_use_internals(rondo)
target_include_directories(rondo PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(rondo PRIVATE
  Threads::Threads TBB::tbb spdlog::spdlog yaml-cpp::yaml-cpp ZLIB::ZLIB
  rondo_dnnl $<LINK_ONLY:OpenMP::OpenMP_CXX>)
set_source_files_properties(core/version.cpp PROPERTIES
  COMPILE_DEFINITIONS RONDO_VERSION="${PROJECT_VERSION}")
