// Errors and notices as people read them:
//
//     error: unknown key "taks"
//      --> job.yaml:4:5
//       |
//     4 |     taks: 2
//       |     ^^^^
//       = help: did you mean "tasks"?
#pragma once

#include "base/error.h"
#include "report/terminal.h"

void report_error(const struct terminal *terminal, const struct error *error);
// What report_error would print on this process's standard error, or else into a pipe.
const char *report_error_text(struct arena *arena, const struct error *error, bool for_stderr);
// {error, notes, help}, for a program that asked for JSON.
void report_error_json(FILE *file, const struct error *error);
// Like report_error, but headed "warning:", for a failure that the command goes on after.
void report_warning(const struct terminal *terminal, const struct error *error);
// One line, headed "note:".
void report_notice(const struct terminal *terminal, const char *format, ...) PRINTF_LIKE(2, 3);
// What report_notice would write there.
const char *report_notice_text(struct arena *arena, const struct terminal *terminal,
                               const char *notice);
