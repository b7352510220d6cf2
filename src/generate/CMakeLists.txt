# librondo_generate.so: tokenizers, chat templates and language models, on the public API.

rondo_client_library(generate)
target_include_directories(rondo_generate SYSTEM PRIVATE ${RONDO_PCRE2_INCLUDE_DIR})
target_link_libraries(rondo_generate PRIVATE
  ${RONDO_PCRE2_LIBRARY} rondo_utf8proc nlohmann_json::nlohmann_json Threads::Threads)
