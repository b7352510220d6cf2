# What `cmake --install` and `cpack` deliver. Its files find each other by relative paths, so the
# prefix may be chosen at install time, and moved later.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

install(TARGETS rondo EXPORT rondo INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(TARGET rondo_generate)
  install(TARGETS rondo_generate EXPORT rondo)
endif()
if(RONDO_HAS_CUDA)
  # It finds cuBLAS where the build did, or else wherever the system's loader does.
  set_target_properties(rondo_cuda PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS rondo_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
if(TARGET rondo_mpi)
  install(TARGETS rondo_mpi LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
if(TARGET rondo_ucx)
  install(TARGETS rondo_ucx LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
if(TARGET rondo_onnx)
  install(TARGETS rondo_onnx EXPORT rondo)
endif()
install(DIRECTORY include/rondo TYPE INCLUDE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/rondo)
install(EXPORT rondo NAMESPACE rondo:: FILE rondo-targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(rondo-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES scripts/cmake/rondo-config.cmake ${PROJECT_BINARY_DIR}/rondo-config-version.cmake
  DESTINATION ${package_folder})

set(pc_folder ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH pc_to_include ${pc_folder} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(scripts/cmake/rondo.pc.in rondo.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/rondo.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(RONDO_BUILD_APPS)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_property(TARGET rondo_command APPEND PROPERTY INSTALL_RPATH $ORIGIN/${bin_to_lib})
  install(TARGETS rondo_command)
  install(DIRECTORY config/ DESTINATION ${CMAKE_INSTALL_DATADIR}/rondo)
endif()

if(PROJECT_IS_TOP_LEVEL)
  install(DIRECTORY docs TYPE DOC)
  install(FILES README.md CHANGELOG.md TYPE DOC)
  install(CODE "set(rondo_sources [[${PROJECT_SOURCE_DIR}]])"
    CODE "set(rondo_manual [[${CMAKE_INSTALL_DOCDIR}]])"
    SCRIPT scripts/cmake/install_linked.cmake)

  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "Rondo's maintainers")
  set(CPACK_PACKAGE_DESCRIPTION
    "An embeddable C++20 runtime: the library, its headers and the rondo command.")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS dataset-fashion-mnist)
  include(CPack)
endif()
