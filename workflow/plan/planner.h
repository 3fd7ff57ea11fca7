// What the parts of the planner share.
#pragma once

#include "engine/solver/solve.h"
#include "store/holds.h"
#include "workflow/check/check.h"
#include "workflow/holds/occupancy.h"
#include "workflow/plan/inputs.h"

// The placement that a new one would replace.
struct predecessor {
    int64_t id; // 0 if there is none
    struct rank_map rank_map;
    const struct usage *gpus; // a share of each that it holds; NULL unless this machine has GPUs
    bool in_use;              // its user has started something on it without `run`
    bool had_spares;          // it asked for as many, and may have used some up
};

// The step from one attempt to the next.
struct restart {
    const struct plan *plan;       // that the run is on
    const bool *tasks;             // those that start again; NULL for all
    const struct attempt_end *end; // NULL if the attempt has started no task
    const bool *closed; // hosts that only the other tasks may keep; NULL if there are none
};

// What a placing knows of a pool's other boxes: see boxes.h.
struct boxes_seen {
    struct occupancy *occupancies; // for each host that has reported
    struct usage *hoped;           // as if those that have not were as the store says; or NULL
    struct device_list refused;    // by the boxes themselves
    double asked_at, found_at; // when all were asked, and when a plan was first found after that
};

// One call of planner_place, or one step between attempts.
struct placing {
    struct plan_run run;
    struct restart *restart;   // NULL in planner_place
    struct spares kept_spares; // those that are to stay spares, if they can
    const bool *is_faulty;     // for each host, whether it has had a recent fault; NULL if none has
    struct own_lease *lease;   // the run's; or a plan's own, until its marker is written; or NULL
    struct predecessor predecessor;
    int64_t running_id;    // of the held plan that a run would take up, if nothing ran on it
    struct usage *endless; // what is taken with no end in sight, for a run that will wait
    LIST(struct obstacle) overuse;
    struct usage *usage;      // all that is taken, the predecessor aside
    struct lease queue_entry; // of a run
    struct queue_position queue;
    struct seen_demands demands; // the sizes of job that the store has seen
    // This machine's GPUs that cannot be had. They are found once, since a process that was seen
    // then says nothing against holds that are read later.
    struct device_checks unusable;
    bool knows_unusable;
    struct plan plan;      // the latest that was found
    struct rank_map tried; // the ranks of the latest that was checked
    struct device_checks checks;
    uint32_t rounds_replacing;
    struct boxes_seen boxes;
};

struct planner {
    struct context *context;
    struct plan_options options;
    struct inputs inputs;
    const struct problem *problem;
    struct store *store;
    struct planner_boxes *boxes; // NULL unless the cluster is a pool with other boxes
    struct own_lease *plan_lease;
    struct arena arena; // holds `placing`, and is emptied for the next
    struct placing placing;
    bool has_placed;
    struct arena machine_arena;     // holds `inputs.machine`, once that has been discovered again
    double machine_good_until;      // on clock_seconds()
    struct device_checks undrained; // GPUs that earlier placings failed for their hosts' faults

    // Between a run's attempts.
    const struct plan_run *run;
    struct placement current;
    bool is_on_held_plan;
    bool arena_has_placement;
    LIST(struct arena) kept_arenas; // those that earlier placements are in
    struct device_checks bad;       // what planner_check_again has found, in `bad_arena`
    struct arena bad_arena;
    double note_alive_at;

    // From planner_end_run_later. The first is 0 unless that end is still to be recorded.
    int64_t ended_placement;
    struct attempt_end ended_as;
};

// From `placing.plan` on, until a plan has passed its checks and is recorded.
bool planner_check_and_record(struct planner *planner, struct placement *placement,
                              struct error *error);
// Inside the transaction that reserves a run's devices, so that it can be cancelled while they are
// checked, at the cost of no commit. It does nothing for a plan, or a run that has an id.
bool planner_accept_with_reservation(struct planner *planner, struct error *error);
// After a placing has failed: drains what failed, explains, records, and gives up any reservation.
void planner_give_up(struct planner *planner, struct error *error);
// Adds the refusal to the store, with the checks that led to it, and gives up any reservation.
void planner_record_refusal(struct planner *planner, struct error *refusal);
// In a transaction of their own, so that the drains last whatever becomes of the request.
bool planner_drain_failed(struct planner *planner, bool is_final, struct error *error);
// Checks the devices of `placing.plan`, outside any transaction.
bool planner_run_checks(struct planner *planner, const struct check_options *options,
                        struct device_checks *results, struct error *error);
// Drains them, ends the writing transaction, and tells of them.
bool planner_commit_drains(struct planner *planner, const struct device_checks *to_drain,
                           struct error *error);
// Keeps later placings off the hosts that this one's checks have found at fault or out of reach.
void planner_remember_host_faults(struct planner *planner);

// Finds the predecessor and all that is taken, inside the caller's transaction. A run then keeps
// others from changing their leases until planner_solve returns.
bool planner_read_occupancy(struct planner *planner, struct error *error);
// Fills in `placing.plan`, and leases its GPUs for a run.
bool planner_solve(struct planner *planner, struct error *error);
// The ranks that are to stay where they are, if they can; NULL if there are none.
const struct rank_map *planner_ranks_to_keep(const struct planner *planner);
// Reads the occupancy and solves, in a transaction of their own.
bool planner_find_plan(struct planner *planner, struct error *error);
// Whether `usage` has room for a plan that the engine would prefer to `placing.plan`, packing
// aside.
bool planner_could_do_better(struct planner *planner, struct usage *usage);
// Solves for the input's usage, by default with the planner's problem, and adds the spares.
bool planner_solve_for(struct planner *planner, struct solve_input input, struct plan *plan,
                       struct error *error);
// Its two steps. The first prefers hosts with no recent fault.
bool planner_solve_preferring(struct planner *planner, struct solve_input input, struct plan *plan,
                              struct error *error);
bool planner_add_spares(struct planner *planner, const struct solve_input *input, struct plan *plan,
                        struct error *error);
// With no rank on the hosts that are marked, and with no spares.
bool planner_solve_without(struct planner *planner, struct solve_input input, const bool *hosts,
                           struct plan *plan);
// Whether `other` has no worse a score, GPUs or relaxations.
bool plan_is_as_good(const struct plan *other, const struct plan *plan);
// 0 if `previous` is NULL.
size_t plan_count_moves(const struct plan *plan, const struct rank_map *previous);
// Moves the ranks of `placing.plan` off GPUs that are a last resort, where that costs nothing.
// Tells whether any moved.
bool planner_replace_last_resorts(struct planner *planner);
// Reads the occupancy again, and solves again unless the plan that was found still fits.
bool planner_revise(struct planner *planner, bool *changed, struct error *error);

// After planner_solve has found no plan, replaces its error with one that gives the cause. This
// can take a while, so call it outside any transaction.
void planner_explain(struct planner *planner, struct error *error);

// The device of each rank whose task restarts, or else of each whose task does not.
struct device_list restart_devices(struct arena *arena, const struct plan *plan, const bool *tasks,
                                   bool restarting);
// Makes `placing.usage` leave room for the tasks that go on, and sets the restart's `closed`.
void restart_adjust_usage(struct planner *planner);
bool restart_keeps_off_closed(struct planner *planner, const struct plan *plan);
// planner_solve_for, between attempts.
bool restart_solve(struct planner *planner, struct solve_input input, struct plan *plan,
                   struct error *error);
// The devices of `placing.plan` that need no check, for check_options.
struct device_checks restart_checks_done(struct planner *planner);
// Lists a spare's devices as unchecked.
void checks_add_spare(struct arena *arena, const struct cluster *cluster, const struct spare *spare,
                      struct device_checks *done);
