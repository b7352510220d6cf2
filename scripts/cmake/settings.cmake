# Compiler settings for Rondo's own targets. None of them reaches a user's.

# The sources of a folder compile as one, in under half the time, and calls among them are inlined.
function(rondo_group_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${RONDO_UNITY} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP "in_${group}")
  endforeach()
endfunction()

function(rondo_settings target)
  rondo_group_by_folder(${target})
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES
    C_STANDARD 11
    C_EXTENSIONS OFF
    CXX_EXTENSIONS OFF
    CXX_SCAN_FOR_MODULES OFF
    COMPILE_WARNING_AS_ERROR ${RONDO_WARNINGS_AS_ERRORS})
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wshadow
    # Options structs are meant to be given in part.
    -Wno-missing-field-initializers
    # A fused multiply-add would make the bits depend on the instruction set.
    -ffp-contract=off
    # GCC 12 reports an overlap inside std::string that is not there.
    $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>
    # It takes a source that is compiled with others for a header.
    $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
endfunction()

# Makes rondo::NAME, a shared library that is a client of the API, from the current folder.
function(rondo_client_library name)
  set(target rondo_${name})
  set(exports ${PROJECT_SOURCE_DIR}/src/exports.map)
  file(GLOB_RECURSE client_sources CONFIGURE_DEPENDS *.cpp)
  add_library(${target} SHARED ${client_sources} ${PROJECT_SOURCE_DIR}/src/files/file_kind.cpp)
  add_library(rondo::${name} ALIAS ${target})
  rondo_settings(${target})
  set_target_properties(${target} PROPERTIES
    EXPORT_NAME ${name}
    VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON
    BUILD_RPATH $ORIGIN
    INSTALL_RPATH $ORIGIN
    LINK_DEPENDS ${exports})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${target} PUBLIC rondo PRIVATE fmt::fmt)
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports})
endfunction()

# Lets a target include the headers under src/.
function(rondo_use_internals target)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${target} PRIVATE Boost::headers fmt::fmt hwy::hwy)
endfunction()
