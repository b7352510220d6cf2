# The extension rondo._core. The build's folder site-packages is one that Python can import from.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT nanobind_ROOT)
  message(FATAL_ERROR "RONDO_PYTHON needs nanobind: ${Python_EXECUTABLE} -m pip install nanobind")
endif()
find_package(nanobind 3.1 CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(rondo_python NB_SUPPRESS_WARNINGS ${sources})
rondo_settings(rondo_python)
target_link_libraries(rondo_python PRIVATE rondo fmt::fmt dlpack::dlpack Threads::Threads)
foreach(module generate onnx)
  if(TARGET rondo_${module})
    string(TOUPPER RONDO_HAS_${module} has_it)
    target_compile_definitions(rondo_python PRIVATE ${has_it})
    target_link_libraries(rondo_python PRIVATE rondo_${module})
  endif()
endforeach()

set(package ${PROJECT_BINARY_DIR}/site-packages/rondo)
set_target_properties(rondo_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN/lib)
# A RUNPATH would hide the interpreter's own RPATH. A conda environment would then get the system's
# libstdc++, which may be too old for a PyTorch that is imported afterwards.
target_link_options(rondo_python PRIVATE LINKER:--disable-new-dtags)

# Links, so that a change to the Python sources needs no build.
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS rondo/*.py rondo/*.pyi rondo/py.typed rondo/torch)
foreach(entry IN LISTS entries ITEMS ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  cmake_path(GET entry FILENAME name)
  file(CREATE_LINK ${entry} ${package}/${name} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS rondo_python LIBRARY DESTINATION .)
endif()
