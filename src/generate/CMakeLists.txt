# librondo_generate.so: tokenizers, chat templates and language models, on the public API.

rondo_client_library(generate)
target_include_directories(rondo_generate SYSTEM PRIVATE
  ${RONDO_PCRE2_INCLUDE_DIR} ${RONDO_UTF8PROC_INCLUDE_DIR})
target_link_libraries(rondo_generate PRIVATE
  ${RONDO_PCRE2_LIBRARY} ${RONDO_UTF8PROC_LIBRARY} nlohmann_json::nlohmann_json Threads::Threads)
