// Merges each task's own name with its job's constraint and those of the rules that match it.
#pragma once

#include "engine/host_set.h"

// The outcome for the tasks that the same rules match.
struct merged {
    struct name_merge device; // type and id only
    struct host_set hosts;
    const struct constraint *typed_by, *pinned_by, *confined_by;
    // The conflict that soft placement resolved, if any.
    enum name_conflict conflict;
    const struct constraint *conflicting[2];
    uint32_t applied_rule, successor; // the outcome of adding the rule that was applied last
};

struct merged_job {
    LIST(struct merged) outcomes; // some may have no task left
    uint32_t *outcome_of_task;    // at replica x tasks + task; NULL if all have the first
};

// One for each job.
struct merged_job *rules_merge(struct arena *arena, const struct request *request,
                               struct host_sets *sets, struct error *error);
