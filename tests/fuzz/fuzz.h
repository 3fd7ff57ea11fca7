// What fuzz targets share.
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// A property that must hold whatever the input.
#define FUZZ_CHECK(condition)                                                       \
    do {                                                                            \
        if (!(condition)) {                                                         \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
            abort();                                                                \
        }                                                                           \
    } while (0)

// Bad input is the user's to mend, so its error says how.
static inline void fuzz_check_refusal(const struct error *error)
{
    FUZZ_CHECK(error->status == STATUS_INPUT && error->message && error->help);
}
