// The rules that soft placement may give up: listing them, testing a plan against them, and taking
// them out of a problem.
#pragma once

#include "engine/problem.h"

// In the order in which they are given up.
enum soft_rule_kind {
    RULE_PIN,
    RULE_SPREAD,
    RULE_NEAR,
    RULE_AXIS,
    RULE_JOB_WITHIN,
    RULE_REQUEST_WITHIN
};

struct soft_rule {
    enum soft_rule_kind kind;
    uint32_t job;
    uint32_t task;       // of a pin: replica x tasks + task
    uint32_t mesh, axis; // of an axis's rule
    uint64_t traffic;    // of that axis
    bool given_up;
    bool hopeless; // it is a pin on a GPU that no host has free, or no domain holds its group
    uint32_t needed, most_free; // the GPUs of such a group, and the most that a domain has open
};

struct soft_rules {
    LIST_FIELDS(struct soft_rule);
    uint32_t spread_limit; // the replicas that a domain may take once `spread` is given up; 0: any
};

// Those of the kinds in `soft`, which has enum soft bits, in the order in which they are given up.
struct soft_rules soft_rules_list(struct arena *arena, const struct problem *problem,
                                  unsigned soft);
// The problem without the rules that are given up.
const struct problem *soft_rules_apply(struct arena *arena, const struct problem *problem,
                                       const struct soft_rules *rules);

// The domain that a rule other than a pin names.
struct domain_rule soft_rule_domain(const struct request *request, const struct soft_rule *rule);
// The class of a pin's task.
const struct task_class *soft_rule_class(const struct problem *problem,
                                         const struct soft_rule *pin);
// As the request has it: "within: {dp: rack}".
const char *soft_rule_text(struct arena *arena, const struct problem *problem,
                           const struct soft_rule *rule);

// Whether the plan would keep a `within` or `near` rule if that named this scope.
bool plan_keeps_within(const struct plan *plan, const struct soft_rule *rule, uint32_t scope);
// The most replicas of a job that touch one domain of its `spread` rule.
uint32_t plan_most_replicas_in_domain(const struct plan *plan, uint32_t job);
