# For find_package(rondo). No dependency shows in the API, so there is none to find.
include("${CMAKE_CURRENT_LIST_DIR}/rondo-targets.cmake")
