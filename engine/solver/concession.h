// The rules that soft placement may give up, and the fewest of them that it has to.
#pragma once

#include "engine/solver/attempt.h"

// In the order in which they are given up.
enum concession_kind {
    CONCEDE_PIN,
    CONCEDE_SPREAD,
    CONCEDE_NEAR,
    CONCEDE_AXIS,
    CONCEDE_JOB_WITHIN,
    CONCEDE_REQUEST_WITHIN
};

struct concession {
    enum concession_kind kind;
    uint32_t job;
    uint32_t task;       // of a pin: replica x tasks + task
    uint32_t mesh, axis; // of an axis's rule
    bool hopeless;       // a pin on a GPU that no host has free, or a group that no domain holds
    bool given;
    uint32_t needed, most_free; // the GPUs of such a group, and of the roomiest domain
};

struct concessions {
    LIST_FIELDS(struct concession);
    uint32_t
        spread_limit; // the replicas that a domain may take once `spread` is given up; 0 for any
};

// Those that `soft` allows, none of them given.
struct concessions concessions_list(struct arena *arena, const struct solve_input *input,
                                    unsigned soft);
// The problem without those that are given.
const struct problem *concessions_apply(struct arena *arena, const struct problem *problem,
                                        const struct concessions *concessions);
// For a problem that does not fit as it is. Gives up as few as it can, the later ones only where
// the earlier do not help. Fails if giving up all is not enough.
bool concessions_minimise(const struct solve_input *input, struct concessions *concessions);

// The request's rule; not for a pin.
struct domain_rule concession_rule(const struct request *request,
                                   const struct concession *concession);
// As the request has it: "within: {dp: rack}".
const char *concession_text(struct arena *arena, const struct problem *problem,
                            const struct concession *concession);
