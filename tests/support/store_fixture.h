// The stores in tests/store/fixtures/, one of each format.
#pragma once

#include "tests/support/program.h"

// The text of a file in that folder.
const char *store_fixture_file(struct scratch *scratch, const char *name);
// Makes the scratch's store, which must not exist yet, from the fixture of a format.
void store_fixture_restore(struct scratch *scratch, int format);
// Every column of every view, as the sqlite3 shell prints them.
const char *store_fixture_views(struct scratch *scratch);
