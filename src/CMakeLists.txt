file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/src/(cuda|mpi|ucx)/[^/]*$")
list(FILTER sources EXCLUDE REGEX "/src/(generate|onnx)/([a-z_]+/)?[^/]*$")
add_library(rondo_objects OBJECT ${sources})
rondo_settings(rondo_objects)
rondo_use_internals(rondo_objects)
set_target_properties(rondo_objects PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
# Calls within the library stay direct, and may be inlined.
target_compile_options(rondo_objects PRIVATE -fno-semantic-interposition)
target_include_directories(rondo_objects PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(rondo_objects PRIVATE
  Threads::Threads TBB::tbb Boost::context spdlog::spdlog yaml-cpp::yaml-cpp ZLIB::ZLIB
  nlohmann_json::nlohmann_json dlpack::dlpack rondo_csv rondo_utf8proc ${CMAKE_DL_LIBS})
set_source_files_properties(core/version.cpp PROPERTIES
  COMPILE_DEFINITIONS RONDO_VERSION="${PROJECT_VERSION}")
# Highway includes these again for each instruction set, and the algorithms all use the same names.
file(GLOB apart op/vector/*.cpp ops/math/*.cpp ops/product.cpp ops/*/*loops.cpp)
foreach(algorithm all_gather all_to_all direct reduce_scatter ring shift tree)
  list(APPEND apart collective/${algorithm}.cpp)
endforeach()
set_source_files_properties(${apart} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_library(rondo SHARED)
add_library(rondo::rondo ALIAS rondo)
target_link_libraries(rondo PRIVATE rondo_objects)
target_compile_features(rondo PUBLIC cxx_std_20)
target_include_directories(rondo PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(rondo PROPERTIES
  VERSION ${PROJECT_VERSION}
  # Before 1.0, a minor version may break the ABI.
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  # The optional modules lie beside it.
  BUILD_RPATH $ORIGIN
  INSTALL_RPATH $ORIGIN
  LINK_DEPENDS ${exports})
target_link_options(rondo PRIVATE
  LINKER:--version-script=${exports} LINKER:-Bsymbolic-functions
  # TBB leaves code to run when the host's threads end, which must stay when a plug-in goes.
  LINKER:-z,nodelete)

# For the tests and the simulator, which reach what the shared library hides.
add_library(rondo_internal STATIC EXCLUDE_FROM_ALL)
target_link_libraries(rondo_internal PUBLIC rondo_objects)
