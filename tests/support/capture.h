// Collects what is written to a terminal. As a cmocka state, it also lends its arena to the test.
#pragma once

#include "report/terminal.h"
#include "tests/support/test.h"

struct capture {
    struct arena *arena;
    struct terminal terminal; // a plain file, until the test sets a width or colour
    char *bytes;
    size_t size, taken;
};

int capture_setup(void **state);
int capture_teardown(void **state);
#define CAPTURE_TEST(test) cmocka_unit_test_setup_teardown(test, capture_setup, capture_teardown)

// What was written since the last call.
const char *capture_take(struct capture *capture);
