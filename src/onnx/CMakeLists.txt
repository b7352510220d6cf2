# librondo_onnx.so, the importer of ONNX models. It uses only the public API.

rondo_client_library(onnx)
target_link_libraries(rondo_onnx PRIVATE rondo_onnx_schema)
# It runs once a model, and optimising it would take far longer than that.
target_compile_options(rondo_onnx PRIVATE -Og)
