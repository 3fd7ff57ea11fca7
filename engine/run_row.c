#include "engine/run_row.h"

#include "base/text.h"

static const struct {
    const char *name, *words;
} states[] = {
    [RUN_WAS_NOT_PLACED] = {"not_placed", "not placed"},
    [RUN_WAS_ABANDONED] = {"abandoned", "abandoned"},
    [RUN_IS_WAITING] = {"waiting", "waiting"},
    [RUN_IS_RUNNING] = {"running", "running"},
};

const char *run_state_name(enum run_state state)
{
    return states[state].name ? states[state].name
                              : attempt_outcome_name((enum attempt_outcome)state);
}

enum run_state run_state_named(const char *name)
{
    for (size_t i = RUN_WAS_NOT_PLACED; i < COUNT_OF(states); i++)
        if (text_equal(name, states[i].name))
            return (enum run_state)i;
    return (enum run_state)attempt_outcome_named(name);
}

const char *run_state_words(enum run_state state)
{
    return states[state].words ? states[state].words
                               : attempt_outcome_words((enum attempt_outcome)state);
}
