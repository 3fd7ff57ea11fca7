// For tests of parsers: `*state` is an error with an arena, both fresh for each test.
#pragma once

#include "base/error.h"
#include "tests/support/test.h"

int reading_setup(void **state);
int reading_teardown(void **state);
#define READING_TEST(test) cmocka_unit_test_setup_teardown(test, reading_setup, reading_teardown)

// A file called "dir/test.yaml".
const struct source *reading_source(struct error *error, const char *text);
// `text` repeated.
const char *reading_repeat(struct error *error, const char *text, size_t times);
// The whole error on one line: "2:5: message; 1:5: other message; note; help: what to type".
const char *reading_error_text(const struct error *error);

// An input, and a part of the error's text that it must get.
struct refusal {
    const char *input, *said;
};

// Fails the test unless the input was refused as bad input, with a help, in the words expected.
void assert_refused(bool accepted, const struct error *error, struct refusal refusal);
