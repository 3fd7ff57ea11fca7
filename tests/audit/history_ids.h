// Which rows `history` lists: assert_ids("13", "--user", "ann") expects those with ids 1 and 3.
#pragma once

#include "tests/support/program.h"

static inline const char *ids_of(struct scratch *scratch, json_t *rows)
{
    struct text ids = {.arena = scratch->arena};
    for (size_t i = 0; i < json_array_size(rows); i++)
        text_add_format(&ids, "%d", (int)json_integer_at(json_array_get(rows, i), "id"));
    return text_string(&ids);
}

#define assert_ids(wanted, ...) \
    assert_string_equal(        \
        ids_of(*state, DPENGINE_JSON(*state, "history", "-o", "json", __VA_ARGS__)), wanted)
