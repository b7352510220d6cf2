# A project of a user's. scripts/package-check builds a copy of it outside the checkout.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES C CXX)

if(RONDO_URL)
  include(FetchContent)
  FetchContent_Declare(rondo GIT_REPOSITORY ${RONDO_URL} GIT_TAG main)
  FetchContent_MakeAvailable(rondo)
else()
  find_package(rondo 0.1 REQUIRED)
endif()

add_executable(consumer consumer.cpp)
target_link_libraries(consumer PRIVATE rondo::rondo)
