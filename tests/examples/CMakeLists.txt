# Each example must succeed, and print exactly this.
function(rondo_example_test name printed)
  add_test(NAME example_${name}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/prints.sh $<TARGET_FILE:rondo_example_${name}> ${printed})
  set_tests_properties(example_${name} PROPERTIES TIMEOUT 300)
endfunction()

rondo_example_test(own_memory "1.5 15 150")
rondo_example_test(task_graph "110 220 330 42")
rondo_example_test(eager_and_traced "64 64")
rondo_example_test(handler "66051 65537")
rondo_example_test(training "learnt 2.00 -3.00 0.50")
rondo_example_test(c "mean 3 30, squared 9 900")
