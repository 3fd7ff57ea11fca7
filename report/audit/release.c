#include "report/audit/release.h"

#include <inttypes.h>

#include "report/escape.h"

void report_released(struct arena *arena, const struct terminal *terminal,
                     const struct release_rows *placements)
{
    LIST_EACH (placement, placements) {
        const char *name = escape_terminal(arena, placement->name);
        if (placement->earlier_end)
            terminal_print(terminal, STYLE_PLAIN,
                           "Placement %" PRId64 " (%s) has already ended: %s.\n", placement->id,
                           name, placement->earlier_end);
        else
            terminal_print(terminal, STYLE_PLAIN, "Released placement %" PRId64 " (%s).\n",
                           placement->id, name);
    }
}
