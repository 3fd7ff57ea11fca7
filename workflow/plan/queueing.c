#include "workflow/plan/queueing.h"

#include <malloc.h>
#include <string.h>

#include "workflow/holds/marker_sync.h"
#include "workflow/plan/boxes.h"

static uint64_t hash_text(const char *text)
{
    return text ? hash_bytes(text, strlen(text)) : 0;
}

// Runs that differ only in their names have one shape.
static uint64_t shape_of(const struct planner *planner)
{
    const struct placement_inputs *inputs = &planner->inputs.for_store;
    if (!inputs->request || planner->undrained.count)
        return 0;
    uint64_t sums[2] = {hash_text(inputs->cluster), hash_text(inputs->visibility)};
    for (const char *line = inputs->request, *end; *line; line = end + (*end != '\0')) {
        end = strchrnul(line, '\n');
        if (strncmp(line, "name:", strlen("name:")) != 0) {
            sums[0] = hash_bytes(sums, sizeof sums);
            sums[1] = hash_bytes(line, end - line);
        }
    }
    return hash_bytes(sums, sizeof sums) >> 1 | 1;
}

// A run that needs what is drained, lost or held with no end must not keep idle GPUs from others.
// It keeps its place in the queue, but asks for nothing until that changes.
bool planner_join_queue(struct planner *planner, struct error *error)
{
    struct placing *placing = &planner->placing;
    struct lease entry = placing->queue_entry;
    entry.place.shape = shape_of(planner);
    entry.place.has_held_plan = placing->predecessor.id || placing->running_id;
    entry.place.is_stuck =
        !planner_solve_for(planner, (struct solve_input){.usage = placing->endless},
                           &(struct plan){0}, &(struct error){.arena = &planner->arena});
    queue_entry_cede(&planner->arena, &entry, planner->problem, placing->endless);
    boxes_cede_if_stuck(planner, planner->inputs.cluster->local_host, &entry);
    return own_lease_queue(placing->lease, &entry, error);
}

static const struct machine *without_processes(struct arena *arena, const struct machine *machine)
{
    if (!machine)
        return NULL;
    struct machine *copy = COPY_ARRAY(arena, machine, 1);
    copy->states = COPY_ARRAY(arena, machine->states, machine->kind.gpus->count);
    for (uint32_t i = 0; i < machine->kind.gpus->count; i++)
        copy->states[i].processes.count = 0;
    return copy;
}

// Any other failure is left for planner_place to meet and report.
static bool trial_finds_room(struct planner *trial, bool doubts_faults)
{
    struct placing *placing = &trial->placing;
    struct error error = {.arena = &trial->arena};
    markers_settle(trial->context, trial->store, true);
    boxes_begin(trial);
    if (!store_begin_reading(trial->store, &error) || !planner_read_occupancy(trial, &error) ||
        !store_commit(trial->store, &error))
        return error.status != STATUS_NO_PLAN;
    return (doubts_faults && placing->unusable.count) ||
           planner_solve_for(trial, (struct solve_input){.usage = placing->usage},
                             &(struct plan){0}, &error) ||
           !planner_join_queue(trial, &error);
}

// It works on copies, with a store of its own, so that days of polling leave no memory behind.
bool planner_may_have_room(struct planner *planner, const struct plan_run *run, bool doubts_faults)
{
    struct planner trial = *planner;
    struct context context = *planner->context;
    trial.arena = (struct arena){0};
    context.arena = &trial.arena;
    trial.context = &context;
    trial.store = context_store(&context);
    trial.inputs.machine = without_processes(&trial.arena, planner->inputs.machine);
    trial.placing = (struct placing){.run = *run, .lease = run->own_lease};
    bool has_room = trial_finds_room(&trial, doubts_faults);
    own_lease_unlock(run->own_lease);
    if (!has_room)
        boxes_wait(&trial);
    store_close(trial.store);
    arena_free(&trial.arena);
    return has_room;
}

void planner_rest(struct planner *planner)
{
    store_close(planner->store);
    malloc_trim(0);
}
