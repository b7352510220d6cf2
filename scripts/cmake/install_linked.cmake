# Runs while installing. Copies the programs, headers and examples that the manual links to, each
# to the place beside the installed manual that it has in the sources, so that the links work.
#
#   rondo_sources    the root of the sources
#   rondo_manual     where README.md is installed: an absolute path, or one under the prefix

cmake_path(ABSOLUTE_PATH rondo_manual BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}/")
file(GLOB_RECURSE rondo_pages RELATIVE "${rondo_sources}" "${rondo_sources}/docs/*.md")
foreach(page IN LISTS rondo_pages ITEMS README.md CHANGELOG.md)
  cmake_path(GET page PARENT_PATH page_folder)
  file(READ "${rondo_sources}/${page}" text)
  # A square bracket would keep CMake from splitting the list of matches.
  string(REPLACE "](" "\nlink:" text "${text}")
  string(REGEX MATCHALL "\nlink:[A-Za-z0-9_./-]+[#)]" links "${text}")
  foreach(link IN LISTS links)
    string(REGEX REPLACE "^\nlink:(.*[^/])/?[#)]$" "\\1" link "${link}")
    cmake_path(APPEND page_folder "${link}" OUTPUT_VARIABLE target)
    cmake_path(NORMAL_PATH target)
    cmake_path(GET target PARENT_PATH target_folder)
    if(EXISTS "${rondo_sources}/${target}" AND NOT target MATCHES "^(docs/|README|CHANGELOG|\\.)")
      file(INSTALL "${rondo_sources}/${target}" DESTINATION "${rondo_manual}/${target_folder}"
        MESSAGE_LAZY)
    endif()
  endforeach()
endforeach()
