#include "engine/solver/find/candidates.h"

#include <string.h>

// A job may have thousands of replicas, so only its first is traced.
static void trace(struct candidates *candidates, const char *strategy, const char *verb,
                  struct score score)
{
    const struct state *state = candidates->state;
    if (candidates->replica.replica == 0)
        TRACE(state->trace_arena, state->trace, "find: job \"%s\": %s%s, %s",
              state_job(state, candidates->replica.group->owner)->name, strategy, verb,
              score_text(&candidates->arena, score));
}

// Returns whether it is the best yet.
static bool score_latest(struct candidates *candidates, struct score *score)
{
    *score = state_add_score(candidates->state, candidates->replica, (struct score){0});
    trace(candidates, candidates->latest, "", *score);
    int order = candidates->best ? score_compare(*score, candidates->score) : -1;
    bool is_best = order < 0 || (order == 0 && candidates->later_wins_ties);
    if (is_best) {
        candidates->best = candidates->latest;
        candidates->score = *score;
    }
    candidates->latest = NULL;
    return is_best;
}

struct score candidates_set_aside(struct candidates *candidates)
{
    struct score score = SCORE_WORST;
    if (!candidates->latest)
        return score;
    uint32_t ranks = candidates->replica.group->ranks;
    if (!candidates->devices)
        candidates->devices = NEW_ARRAY(&candidates->arena, struct device, ranks);
    if (score_latest(candidates, &score))
        memcpy(candidates->devices, state_device(candidates->state, candidates->replica),
               ranks * sizeof *candidates->devices);
    state_unplace_replica(candidates->state, candidates->replica);
    return score;
}

bool candidates_finish(struct candidates *candidates)
{
    struct state *state = candidates->state;
    bool needs_score = candidates->best || state->trace;
    bool placed =
        candidates->latest && (!needs_score || score_latest(candidates, &(struct score){0}));
    if (!placed && candidates->best) {
        state_unplace_replica(state, candidates->replica);
        placed = state_place_replica(state, candidates->replica, candidates->devices);
    }
    if (placed)
        trace(candidates, candidates->best, " won", candidates->score);
    arena_free(&candidates->arena);
    return placed;
}
