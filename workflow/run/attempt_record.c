#include "workflow/run/attempt_record.h"

#include <string.h>

#include "base/units.h"
#include "os/clock.h"

// Slurm sends its signal at the time limit, by a clock that may be a little ahead.
enum { TIME_LIMIT_MARGIN_SECONDS = 5, LONGEST_EVIDENCE = 2000 };

static void add_evidence(struct attempt_record *record, const char *more)
{
    const char *known = record->end.evidence;
    if (more && !strstr(known, more) && strlen(known) < LONGEST_EVIDENCE)
        record->end.evidence = text_format(record->launch->context->arena, "%s; %s", known, more);
}

void attempt_record_add(struct attempt_record *record, struct attempt_end end)
{
    const char *more = end.evidence;
    if (!record->has_end || (end.blamed.host && !record->end.blamed.host)) {
        more = record->has_end ? record->end.evidence : NULL;
        record->end = end;
    }
    add_evidence(record, more);
    record->has_end = true;
}

void attempt_record_repeat(struct attempt_record *record, struct attempt_end end)
{
    const char *evidence =
        text_format(record->launch->context->arena, "in an earlier attempt, %s", end.evidence);
    attempt_record_add(record, (struct attempt_end){end.outcome, end.exit_status,
                                                    end.first_failed_task, .evidence = evidence});
}

void attempt_record_give_up(struct attempt_record *record, struct attempt_end end,
                            const char *reason)
{
    if (record->has_end)
        add_evidence(record, reason);
    if (!record->given_up.evidence)
        record->given_up = end;
}

static struct attempt_end end_without_failure(const struct launch *launch, int status)
{
    int64_t limit = launch->context->allocation_ends_at;
    if (!launch->console->asked_to_end && !status)
        return (struct attempt_end){.outcome = ATTEMPT_FINISHED};
    if (!launch->console->asked_to_end)
        return (struct attempt_end){ATTEMPT_CANCELLED,
                                    .evidence = "nothing was reading its output"};
    if (limit && clock_now_ms() / 1000 >= limit - TIME_LIMIT_MARGIN_SECONDS)
        return (struct attempt_end){ATTEMPT_TIMED_OUT,
                                    .evidence = "the Slurm job reached its time limit"};
    return (struct attempt_end){ATTEMPT_CANCELLED, .evidence = "a signal asked the run to end"};
}

// What was found of an earlier failure is kept.
static struct attempt_end end_cut_off(struct attempt_record *record, bool is_out_of_time)
{
    struct arena *arena = record->launch->context->arena;
    const char *evidence =
        is_out_of_time ? text_format(arena, "it reached its time limit of %s",
                                     units_duration(arena, record->launch->rules->time_seconds))
                       : "`dpengine cancel` stopped it";
    attempt_record_add(record, (struct attempt_end){.evidence = evidence});
    record->end.outcome = is_out_of_time ? ATTEMPT_TIMED_OUT : ATTEMPT_CANCELLED;
    return record->end;
}

struct attempt_end attempt_record_finish(struct attempt_record *record, struct run_result result)
{
    if (!record->has_end && record->given_up.evidence && !record->launch->console->asked_to_end)
        attempt_record_repeat(record, record->given_up);
    struct attempt_end end =
        record->has_end ? record->end : end_without_failure(record->launch, result.status);
    if (result.is_out_of_time || record->launch->console->is_cancelled)
        end = end_cut_off(record, result.is_out_of_time);
    end.exit_status = result.status;
    end.first_failed_task = result.first_failed;
    return end;
}
