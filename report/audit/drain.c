#include "report/audit/drain.h"

#include "report/escape.h"

void report_drained(struct arena *arena, const struct terminal *terminal,
                    const struct drain_rows *drains)
{
    LIST_EACH (drain, drains)
        terminal_print(terminal, STYLE_PLAIN, "Drained %s: %s\n", drain->devices,
                       escape_terminal(arena, drain->reason));
}

void report_resumed(struct arena *arena, const struct terminal *terminal,
                    const struct drain_rows *drains)
{
    LIST_EACH (drain, drains)
        terminal_print(terminal, STYLE_PLAIN, "Resumed %s, drained for: %s\n", drain->devices,
                       escape_terminal(arena, drain->reason));
    if (!drains->count)
        terminal_write(terminal, STYLE_PLAIN, "Nothing to resume.\n");
}
