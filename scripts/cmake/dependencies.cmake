# The libraries that Rondo builds on. Each version is the oldest that works.

find_package(Threads REQUIRED)

# rondo_require(DEBIAN_NAME PACKAGE [ARGUMENT OF find_package...])
macro(rondo_require debian_name package)
  find_package(${package} ${ARGN} QUIET)
  if(NOT ${package}_FOUND)
    string(APPEND rondo_missing " ${debian_name}")
  endif()
endmacro()

set(rondo_missing "")
rondo_require(libboost-context1.81-dev Boost 1.81 CONFIG COMPONENTS context)
rondo_require(libtbb-dev TBB 2021.8 CONFIG)
rondo_require(libhwy-dev hwy CONFIG)
rondo_require(libfmt-dev fmt CONFIG)
rondo_require(libspdlog-dev spdlog CONFIG)
rondo_require(libyaml-cpp-dev yaml-cpp CONFIG)
rondo_require(nlohmann-json3-dev nlohmann_json CONFIG)
rondo_require(libdlpack-dev dlpack CONFIG)
rondo_require(zlib1g-dev ZLIB)
if(RONDO_BUILD_APPS)
  rondo_require(libcli11-dev CLI11 CONFIG)
endif()
if(rondo_missing)
  message(FATAL_ERROR "Rondo needs libraries that are missing or too old; newer versions than "
    "these will do. On Debian 12:\n  sudo apt install${rondo_missing}")
endif()

# yaml-cpp names its target without a namespace before 0.8.
if(NOT TARGET yaml-cpp::yaml-cpp)
  add_library(yaml-cpp::yaml-cpp ALIAS yaml-cpp)
endif()

if(RONDO_GENERATE)
  # Debian ships no package file for either.
  find_path(RONDO_PCRE2_INCLUDE_DIR pcre2.h)
  find_library(RONDO_PCRE2_LIBRARY pcre2-8)
  find_path(RONDO_UTF8PROC_INCLUDE_DIR utf8proc.h)
  find_library(RONDO_UTF8PROC_LIBRARY utf8proc)
  if(RONDO_PCRE2_INCLUDE_DIR AND RONDO_PCRE2_LIBRARY
      AND RONDO_UTF8PROC_INCLUDE_DIR AND RONDO_UTF8PROC_LIBRARY)
    set(RONDO_HAS_GENERATE ON)
  else()
    message(STATUS "PCRE2 or utf8proc is missing, so the module for language models is left out")
  endif()
endif()

if(RONDO_ONNX)
  # ONNX's own package file stops the build if any library that it lists is not installed.
  find_package(Protobuf QUIET)
  find_path(RONDO_ONNX_INCLUDE_DIR onnx/onnx-ml.pb.h)
  find_library(RONDO_ONNX_LIBRARY onnx_proto)
  if(Protobuf_FOUND AND RONDO_ONNX_INCLUDE_DIR AND RONDO_ONNX_LIBRARY)
    add_library(rondo_onnx_schema INTERFACE IMPORTED)
    target_include_directories(rondo_onnx_schema INTERFACE ${RONDO_ONNX_INCLUDE_DIR})
    target_compile_definitions(rondo_onnx_schema INTERFACE ONNX_NAMESPACE=onnx ONNX_ML=1)
    target_link_libraries(rondo_onnx_schema INTERFACE ${RONDO_ONNX_LIBRARY} protobuf::libprotobuf)
  else()
    message(STATUS "ONNX or protobuf is missing, so the importer of ONNX models is left out")
  endif()
endif()

if(RONDO_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI 3.0 COMPONENTS CXX)
endif()

if(RONDO_UCX)
  find_package(ucx CONFIG QUIET)
  # UCX's package file leaves this library out.
  find_library(RONDO_UCM_LIBRARY ucm HINTS ${UCX_LIBRARIES})
  if(ucx_FOUND AND ucx_VERSION VERSION_GREATER_EQUAL 1.13 AND RONDO_UCM_LIBRARY)
    set(RONDO_HAS_UCX ON)
  else()
    message(STATUS "UCX 1.13 or newer is missing, so only MPI can carry a job between hosts")
  endif()
endif()
