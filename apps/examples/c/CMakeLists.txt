add_executable(rondo_example_c mean.c)
target_link_libraries(rondo_example_c PRIVATE rondo::rondo)
rondo_settings(rondo_example_c)
target_compile_options(rondo_example_c PRIVATE -Wpedantic)
