// A run that waits. Of one user's like runs on this machine, only the first
// stands in the other boxes' queues. The rest sleep behind it, with no login.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "engine/gpu_class.h"
#include "os/clock.h"
#include "workflow/plan/boxes/state.h"

// A proxy gives up its place after a minute of silence.
enum { REFRESH_SECONDS = 20 };
// A run's end reaches a store a moment after its lease has gone, so news is tried a few times.
#define FIRST_RETRY_SECONDS 0.01
#define LAST_RETRY_SECONDS 1.0
enum { RETRY_GROWTH = 3 };

// Whether its ranks may lie on several boxes.
static bool spans(const struct request *request)
{
    const struct job *job = request->jobs.items;
    return request->jobs.count > 1 || job->replicas * job->tasks > 1 || request->run.spares;
}

static bool fits_with(struct planner *planner, struct usage *usage, uint32_t host)
{
    struct solve_input input = {.usage = usage};
    if (spans(planner->inputs.request))
        return planner_solve_for(planner, input, &(struct plan){0},
                                 &(struct error){.arena = &planner->arena});
    size_t count = usage->cluster->hosts.count;
    bool *others = memset(NEW_ARRAY(&planner->arena, bool, count), true, count);
    others[host] = false;
    return planner_solve_without(planner, input, others, &(struct plan){0});
}

static bool is_allowed(const struct problem *problem, uint32_t host)
{
    for (uint32_t job = 0; job < problem->request->jobs.count; job++)
        LIST_EACH (class, &problem->jobs[job].classes)
            if (host_set_has(&class->hosts, host))
                return true;
    return false;
}

bool boxes_is_wanted(struct planner *planner, uint32_t host)
{
    const struct cluster *cluster = planner->inputs.cluster;
    struct box_use *use = &planner->boxes->uses[host];
    if (!use->knows_if_wanted)
        use->is_wanted = host != cluster->local_host && is_allowed(planner->problem, host) &&
                         (spans(planner->inputs.request) ||
                          fits_with(planner, usage_new(&planner->arena, cluster), host));
    use->knows_if_wanted = true;
    LIST_EACH (device, &planner->placing.run.avoided)
        if (device->host == host && device->physical == NO_GPU)
            return false;
    return use->is_wanted;
}

// Runs of one size that could use the same GPUs have the same, whatever memory each asks for.
static const char *demand_text(struct planner *planner)
{
    const struct problem *problem = planner->problem;
    const struct cluster *cluster = problem->cluster;
    struct text text = {.arena = &planner->arena};
    text_add_format(&text, "%s %u", planner->context->user, problem->request->run.spares);
    for (uint32_t j = 0; j < problem->request->jobs.count; j++) {
        const struct job *job = &problem->request->jobs.items[j];
        text_add_format(&text, "\n%u %u %u %u %" PRIu64 " %" PRIu64 " ", job->replicas, job->tasks,
                        job->ranks, job->share, job->cpus, job->host_memory);
        LIST_EACH (kind, &cluster->kinds)
            for (const struct gpu *gpu = kind->gpus->gpus;
                 gpu < kind->gpus->gpus + kind->gpus->count; gpu++)
                text_add_string(&text, job_suits_gpu(job, gpu) &&
                                               gpu->memory >= job->memory + job->shard_memory
                                           ? "y"
                                           : "n");
        LIST_EACH (class, &problem->jobs[j].classes) {
            text_add_format(&text, "\n%d %d", class->on_cpu, class->pinned_id);
            for (uint32_t host = 0; host < cluster->hosts.count; host++)
                if (host_set_has(&class->hosts, host))
                    text_add_format(&text, " %s", cluster->hosts.items[host].name);
        }
    }
    LIST_EACH (gpu, &planner->placing.queue_entry.gpus)
        text_add_format(&text, " %d", gpu->device.physical);
    return text_string(&text);
}

void boxes_name_queue(struct planner *planner, struct lease *entry)
{
    if (!planner->boxes)
        return;
    entry->place.spans = spans(planner->inputs.request);
    const char *demand = demand_text(planner);
    entry->queue = text_format(&planner->arena, "%" PRIx64, hash_bytes(demand, strlen(demand)));
}

// Idle GPUs are kept only on a box where the run could come to start.
void boxes_cede_if_stuck(struct planner *planner, uint32_t host, struct lease *entry)
{
    if (!planner->boxes)
        return;
    entry->place.is_stuck = false; // those behind it must still sleep
    if (entry->gpus.count && !fits_with(planner, planner->placing.endless, host))
        LIST_EACH (gpu, &entry->gpus)
            gpu->is_ceded = true;
}

const char *boxes_entry_text(struct planner *planner, uint32_t host, bool is_to_wait)
{
    const struct placing *placing = &planner->placing;
    if (!placing->run.own_lease || placing->restart)
        return NULL;
    struct problem seen = *planner->problem;
    seen.cluster = cluster_seen_from(&planner->arena, planner->inputs.cluster, host);
    struct lease entry = queue_entry_of(&planner->arena, &seen, planner->context->store_path);
    entry.queue = NULL;
    entry.place.spans = spans(planner->inputs.request);
    entry.place.has_held_plan = placing->predecessor.id;
    if (is_to_wait) {
        queue_entry_cede(&planner->arena, &entry, &seen, placing->endless);
        boxes_cede_if_stuck(planner, host, &entry);
    }
    return boxes_lease_text(planner, entry);
}

static void keep_place(struct planner *planner, uint32_t host, bool refreshes)
{
    struct box_use *use = &planner->boxes->uses[host];
    const char *entry = boxes_entry_text(planner, host, true);
    uint64_t digest = hash_bytes(entry, strlen(entry)) | 1;
    if (refreshes || use->entry != digest || boxes_box(planner, host)->request != PROXY_QUEUE)
        pool_ask(planner->boxes->pool, host, PROXY_QUEUE, entry);
    use->entry = digest;
    use->lease = 0;
    use->is_asked = false;
}

void boxes_wait(struct planner *planner)
{
    struct planner_boxes *boxes = planner->boxes;
    if (!boxes)
        return;
    boxes->is_waiting = true;
    boxes->is_first = !planner->placing.queue.must_wait && planner->placing.endless;
    if (!boxes->is_first) {
        boxes_close(planner);
        return;
    }
    bool refreshes = clock_seconds() >= boxes->refresh_at;
    if (refreshes)
        boxes->refresh_at = clock_seconds() + REFRESH_SECONDS;
    for (uint32_t host = 0; host < planner->inputs.cluster->hosts.count; host++) {
        if (boxes_is_wanted(planner, host))
            keep_place(planner, host, refreshes);
        else
            boxes_leave(planner, host);
    }
    boxes_tell_of_left_out(planner, false);
}

static double next_try(const struct planner *planner)
{
    const struct planner_boxes *boxes = planner->boxes;
    double next = MIN(boxes->refresh_at, boxes->retry_seconds ? boxes->retry_at : INFINITY);
    for (uint32_t host = 0; host < planner->inputs.cluster->hosts.count; host++)
        if (boxes->uses[host].entry)
            next = MIN(next, pool_retry_time(boxes->pool, host));
    return next;
}

static bool has_news(const struct planner *planner)
{
    LIST_EACH (box, pool_boxes(planner->boxes->pool))
        if (box->has_news)
            return true;
    return false;
}

int planner_boxes_descriptor(struct planner *planner)
{
    const struct planner_boxes *boxes = planner->boxes;
    return boxes && boxes->is_first
               ? pool_descriptor(boxes->pool, has_news(planner) ? 0 : next_try(planner))
               : -1;
}

bool planner_boxes_have_news(struct planner *planner)
{
    struct planner_boxes *boxes = planner->boxes;
    pool_serve(boxes->pool);
    double now = clock_seconds();
    bool is_news = has_news(planner), is_due = now >= next_try(planner);
    pool_forget_news(boxes->pool);
    if (is_news)
        boxes->retry_seconds = FIRST_RETRY_SECONDS;
    else if (now >= boxes->retry_at)
        boxes->retry_seconds *=
            boxes->retry_seconds < LAST_RETRY_SECONDS / RETRY_GROWTH ? RETRY_GROWTH : 0;
    if (is_news || now >= boxes->retry_at)
        boxes->retry_at = now + boxes->retry_seconds;
    return is_news || is_due;
}
