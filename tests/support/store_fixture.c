#include "tests/support/store_fixture.h"

const char *store_fixture_file(struct scratch *scratch, const char *name)
{
    const char *path = text_format(scratch->arena, "tests/store/fixtures/%s", name);
    const char *text = scratch_read(scratch, source_path(scratch, path));
    assert_non_null(text);
    return text;
}

void store_fixture_restore(struct scratch *scratch, int format)
{
    const char *name = text_format(scratch->arena, "format-%d.sql", format);
    struct start shell = {.program = "sqlite3",
                          .arguments = ARGUMENTS("-bail", scratch->store),
                          .input = store_fixture_file(scratch, name)};
    assert_status(program_run(scratch, shell), 0);
}

const char *store_fixture_views(struct scratch *scratch)
{
    return scratch_sql(scratch, store_fixture_file(scratch, "views.sql"));
}
