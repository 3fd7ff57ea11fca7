// Table tests of `dpengine import`.
#pragma once

#include "tests/support/program.h"

struct import_case {
    const char *about;
    const char *files[4]; // saved as a, b, c and d
    const char *command;  // after `dpengine import`, split at spaces
    const char *cluster;  // the whole output
    const char *parts[4]; // or some of it
    const char *absent;   // in neither the output nor the notices
    const char *notices[4];
    const char *error[4]; // parts of it; the status must then be 2, with no output
};

// Also checks that `plan` takes each cluster that is printed, which is left in cluster.yaml.
void check_import(struct scratch *scratch, const struct import_case *expected);

#define CHECK_IMPORTS(scratch, cases)                \
    do {                                             \
        for (size_t i = 0; i < COUNT_OF(cases); i++) \
            check_import(scratch, &(cases)[i]);      \
    } while (0)
