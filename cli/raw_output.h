#pragma once

#include <stdbool.h>
#include <stddef.h>

// Writes what tasks have printed to one of this process's streams, as it is and with no buffer.
// False, with errno, if it is lost.
bool raw_output_write(int stream, const char *bytes, size_t length);
