/* Marks what the shared library exports. */
#pragma once

#define RONDO_API __attribute__((visibility("default")))
