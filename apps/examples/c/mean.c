// Rondo from C: an all-reduce on the program's own memory, and then an op on what that left.
#include <rondo/rondo.h>
#include <stdio.h>

enum { ranks = 3 };
static const int64_t shape[] = {2};
static const rondo_type pair = {RONDO_F32, 1, shape};

// Runs once for each device. Given no future to fill, the all-reduce waits.
static rondo_error* average(void* data, rondo_replica* self) {
  float(*rows)[2] = data;
  size_t rank = 0;
  rondo_error* error = rondo_replica_inspect(self, &rank, NULL);
  const rondo_view row = {rows[rank], pair};
  return error ? error : rondo_all_reduce(self, "row", &row, &row, RONDO_MEAN, NULL, NULL);
}

int main(void) {
  float rows[ranks][2] = {{1, 10}, {2, 20}, {6, 60}};
  const rondo_runtime_options options = {sizeof options, .cpus = ranks};
  rondo_runtime* runtime = NULL;
  rondo_tensor *mean = NULL, *result = NULL;
  rondo_value *x = NULL, *square = NULL;
  const void* elements = NULL;

  rondo_error* error = rondo_runtime_create(&options, &runtime);
  if (!error) error = rondo_replicate(runtime, NULL, average, rows, NULL);
  if (!error) error = rondo_tensor_borrow(rows[0], pair, NULL, NULL, &mean);
  if (!error) error = rondo_value_create(runtime, mean, NULL, &x);
  rondo_value* const inputs[] = {x, x};
  if (!error) error = rondo_apply(runtime, "Mul", inputs, 2, NULL, 0, RONDO_HERE, &square);
  if (!error) error = rondo_value_get(square, 0, &result);
  if (!error) error = rondo_tensor_inspect(result, NULL, &elements);

  const int failed = error != NULL;
  if (failed) {
    fprintf(stderr, "%s\n", rondo_error_message(error));
  } else {
    const float* squares = elements;
    printf("mean %g %g, squared %g %g\n", rows[0][0], rows[0][1], squares[0], squares[1]);
  }
  const void* const handles[] = {error, result, square, x, mean, runtime};
  for (size_t i = 0; i < sizeof handles / sizeof *handles; ++i) rondo_release(handles[i]);
  return failed;
}
