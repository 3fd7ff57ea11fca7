// Turning the boxes' reports into usage, and into the notes of a refusal.
#include "workflow/plan/boxes/state.h"
#include "workflow/pool/missing_gpus.h"

enum { MOST_BOXES_TOLD = 8, MOST_HOLDERS_TOLD = 8 };

static void block_all(struct usage *usage, const struct device_list *devices)
{
    LIST_EACH (device, devices)
        if (usage)
            usage_block(usage, *device, BLOCK_BUSY);
}

static void block_missing(struct planner *planner, uint32_t host, const struct machine *machine)
{
    struct gpu_list missing =
        missing_gpus_find(&planner->arena, planner->inputs.cluster, host, machine);
    struct device_list devices = {0};
    for (uint32_t i = 0; i < missing.count; i++)
        LIST_ADD(&planner->arena, &devices, (struct device){host, missing.physical[i], 0});
    block_all(planner->placing.usage, &devices);
    block_all(planner->placing.endless, &devices);
}

// A run keeps the GPUs of the plan that it takes up, and those that it has had checked.
static void block_kept(struct planner *planner, const struct box_report *report,
                       struct usage *usage)
{
    const struct rank_map *own = planner_ranks_to_keep(planner);
    LIST_EACH (gpu, &report->kept.gpus) {
        struct device device = cluster_find_device(usage->cluster, gpu->device);
        if (device.host != NO_HOST && !(own && rank_map_has(own, gpu->device)))
            usage_block(usage, device, BLOCK_QUEUED);
    }
}

static struct occupancy add_report(struct planner *planner, uint32_t host,
                                   const struct box_report *report)
{
    const struct placing *placing = &planner->placing;
    struct usage *usage = placing->usage;
    const struct survey *survey = report->survey;
    struct occupancy_query query = {
        .store = planner->store,
        .cluster = cluster_seen_from(&planner->arena, planner->inputs.cluster, host),
        // Between attempts, the run's own processes are there.
        .machine = placing->restart ? NULL : survey->machine,
        .leases = &survey->leases,
        .own_gpus = placing->predecessor.gpus,
        .user = planner->context->user,
        .own_lease = placing->lease,
    };
    struct occupancy occupancy =
        occupancy_add_box(&planner->arena, &query, usage, placing->endless);
    LIST_EACH (obstacle, &occupancy.obstacles)
        if (obstacle->kind == OBSTACLE_OVERUSE)
            usage_take_gpu(usage, obstacle->gpu, obstacle->excess, 0);
    block_kept(planner, report, usage);
    block_missing(planner, host, survey->machine);
    return occupancy;
}

void boxes_add_to_usage(struct planner *planner)
{
    struct placing *placing = &planner->placing;
    if (!planner->boxes)
        return;
    const struct cluster *cluster = planner->inputs.cluster;
    // Between attempts, a run stays on its boxes without asking them.
    const bool *is_in_use =
        placing->restart ? boxes_of_plan(&planner->arena, placing->restart->plan) : NULL;
    struct device_list unknown = {0}, silent = {0};
    placing->boxes.occupancies = NEW_ARRAY(&planner->arena, struct occupancy, cluster->hosts.count);
    for (uint32_t host = 0; host < cluster->hosts.count; host++) {
        const struct box_report *report = boxes_report(planner, host);
        if (report) {
            placing->boxes.occupancies[host] = add_report(planner, host, report);
        } else if (host != cluster->local_host && !(is_in_use && is_in_use[host])) {
            struct device_list *list = boxes_box(planner, host)->why_silent ? &silent : &unknown;
            LIST_ADD(&planner->arena, list, (struct device){host, NO_GPU, 0});
        }
    }
    if (planner->inputs.machine)
        block_missing(planner, cluster->local_host, planner->inputs.machine);
    block_all(placing->usage, &placing->boxes.refused);
    block_all(placing->usage, &silent);
    block_all(placing->endless, &silent);
    placing->boxes.hoped = unknown.count ? usage_copy(&planner->arena, placing->usage) : NULL;
    block_all(placing->usage, &unknown);
}

bool boxes_have_own_process(struct planner *planner, const struct usage *gpus)
{
    for (uint32_t host = 0; planner->boxes && host < gpus->cluster->hosts.count; host++) {
        const struct box_report *report = boxes_report(planner, host);
        struct usage seen = *gpus;
        seen.cluster =
            report ? cluster_seen_from(&planner->arena, planner->inputs.cluster, host) : NULL;
        if (report &&
            occupancy_user_has_process(&seen, report->survey->machine, planner->context->user))
            return true;
    }
    return false;
}

static const char *holder_text(struct arena *arena, const struct lease *lease)
{
    const struct marker *marker = lease->marker;
    if (!marker || marker->kind != MARKER_DRAIN)
        return text_format(arena, "%s has GPU%s %s", lease_subject(arena, lease),
                           text_plural(lease->gpus.count), boxes_gpus_text(arena, lease));
    int32_t physical = marker->drain.device.physical;
    return text_format(arena, "%s has drained %s: %s", lease->user,
                       physical >= 0        ? text_format(arena, "GPU %d", physical)
                       : physical == NO_GPU ? "all of it"
                                            : marker->drain.device.uuid,
                       text_printable(arena, marker->drain.reason));
}

static struct strings facts_of(struct planner *planner, uint32_t host, struct arena *arena)
{
    const struct box_report *report = boxes_report(planner, host);
    const struct survey *survey = report->survey;
    const char *own =
        planner->placing.lease ? own_lease_current(planner->placing.lease)->run_identity : NULL;
    struct strings facts = {0};
    if (survey->problem)
        LIST_ADD(arena, &facts, text_printable(arena, survey->problem));
    LIST_EACH (lease, &survey->leases)
        if (!lease->waiting && (lease->marker || lease->gpus.count) &&
            !text_equal(lease->run_identity, own))
            LIST_ADD(arena, &facts, holder_text(arena, lease));
    LIST_EACH (obstacle, &planner->placing.boxes.occupancies[host].obstacles)
        LIST_ADD(arena, &facts,
                 text_format(arena, "GPU %d: %s", obstacle->gpu.physical, obstacle->reason));
    const struct lease *first_here = planner->placing.queue.first;
    if (report->runs_ahead &&
        !(first_here && text_equal(first_here->run_identity, report->kept.run_identity)))
        LIST_ADD(arena, &facts,
                 text_format(arena, "%s is the first in its queue",
                             lease_subject(arena, &report->kept)));
    return facts;
}

// NULL unless it has reported, and lacks some.
static const char *missing_on(struct planner *planner, uint32_t host)
{
    const struct cluster *cluster = planner->inputs.cluster;
    const struct box_report *report = boxes_report(planner, host);
    const struct machine *machine = host == cluster->local_host          ? planner->inputs.machine
                                    : report && !report->survey->problem ? report->survey->machine
                                                                         : NULL;
    return machine ? missing_gpus_text(&planner->arena, cluster, host, machine) : NULL;
}

void boxes_tell_of_left_out(struct planner *planner, bool found)
{
    for (uint32_t host = 0; host < planner->inputs.cluster->hosts.count; host++) {
        const struct box *box = boxes_box(planner, host);
        struct box_use *use = &planner->boxes->uses[host];
        const char *trouble = missing_on(planner, host);
        if (box->why_silent)
            trouble = text_format(&planner->arena, "%s is left out, since it did not answer: %s",
                                  box->name, box->why_silent);
        else if (found && use->is_asked && pool_is_logging_in(planner->boxes->pool, host))
            trouble = text_format(&planner->arena, "%s is left out, since it has not answered yet",
                                  box->name);
        if (trouble && !use->is_told_of)
            context_notice(planner->context, "%s", trouble);
        use->is_told_of = trouble || (use->is_told_of && !box->survey);
    }
}

void boxes_explain(struct planner *planner, struct error *error)
{
    size_t told = 0;
    for (uint32_t host = 0; planner->boxes && host < planner->inputs.cluster->hosts.count; host++) {
        const struct box *box = boxes_box(planner, host);
        if (!box->why_silent && !boxes_report(planner, host))
            continue;
        if (told++ >= MOST_BOXES_TOLD)
            continue;
        if (box->why_silent) {
            error_note(error, "%s did not answer", box->name);
            continue;
        }
        struct strings facts = facts_of(planner, host, error->arena);
        for (size_t i = 0; i < MIN(facts.count, MOST_HOLDERS_TOLD); i++)
            error_note(error, "on %s, %s", box->name, facts.items[i]);
        if (facts.count > MOST_HOLDERS_TOLD)
            error_note(error, "on %s, there are %zu more", box->name,
                       facts.count - MOST_HOLDERS_TOLD);
    }
    LIST_EACH (device, &planner->placing.run.avoided)
        if (planner->boxes && device->physical == NO_GPU && told++ < MOST_BOXES_TOLD)
            error_note(error, "%s was passed over, whatever is free there",
                       boxes_box(planner, device->host)->name);
    if (told > MOST_BOXES_TOLD)
        error_note(error, "`dpengine gpus` shows the other %zu boxes", told - MOST_BOXES_TOLD);
}
