#include "workflow/pool/proxy_lease.h"

#include <unistd.h>

#include "workflow/holds/lease_file.h"
#include "workflow/holds/lease_folder.h"
#include "workflow/holds/queue.h"
#include "workflow/holds/run_identity.h"

static void stop_waiting(struct proxy_lease *lease)
{
    if (lease->is_queued)
        queue_wait_end(&lease->wait);
    lease->is_queued = false;
}

void proxy_lease_drop(struct proxy_lease *lease)
{
    stop_waiting(lease);
    if (lease->own) {
        own_lease_drop(lease->own);
        // The proxy outlives the run, and must not be taken for one of its processes.
        const char *other =
            run_identity_new(&lease->arena, &(struct error){.arena = &lease->arena});
        if (other)
            run_identity_adopt(other);
    }
    arena_free(&lease->arena);
    *lease = (struct proxy_lease){0};
}

static bool join_run(struct proxy_lease *lease, const char *text, struct error *error)
{
    struct lease asked;
    if (!lease_parse(error->arena, text, &asked))
        return error_fail(error, STATUS_SYSTEM, "the lease is garbled");
    if (lease->own && !text_equal(own_lease_current(lease->own)->run_identity, asked.run_identity))
        proxy_lease_drop(lease);
    if (!lease->own)
        lease->own = own_lease_for_agent(&lease->arena,
                                         text_format(&lease->arena, "%s", asked.run_identity));
    own_lease_describe(lease->own, asked.id, asked.command);
    if (asked.store)
        own_lease_name_store(lease->own, asked.store);
    return true;
}

bool proxy_lease_want(struct proxy_lease *lease, const char *text, bool queues, struct error *error)
{
    if (!*text)
        return true;
    if (!join_run(lease, text, error))
        return false;
    // A run may wait for days, and says the same each time.
    if (!text_equal(text, lease->entry_text)) {
        lease->entry_text = text_format(&lease->arena, "%s", text);
        lease_parse(&lease->arena, text, &lease->entry);
        lease->entry.user = lease_file_owner(&lease->arena, geteuid());
    }
    if (!queues)
        return true;
    if (!own_lease_lock(lease->own, error->arena, &(struct leases){0}, error) ||
        !own_lease_queue(lease->own, &lease->entry, error))
        return false;
    lease->has_lease = false;
    return lease->is_queued ||
           (lease->is_queued = queue_wait_begin(&lease->wait, lease->own, error));
}

// Tells how many runs are ahead.
static uint32_t find_kept(const struct proxy_lease *lease, struct arena *arena,
                          const struct leases *leases, struct lease *kept)
{
    struct lease entry = lease->entry;
    if (!entry.gpus.count)
        return 0;
    // A run that is not in this queue is a new arrival, however long it has waited elsewhere.
    entry.place.turn = lease->is_queued ? own_lease_current(lease->own)->place.turn : INT64_MAX;
    struct usage *usage = usage_new(arena, lease_cluster(arena, &entry));
    struct queue_position position = queue_yield(&entry, NULL, leases, usage);
    if (!position.first)
        return 0;
    *kept = (struct lease){text_format(arena, "%s", position.first->run_identity),
                           text_format(arena, "%s", position.first->user),
                           .name = text_format(arena, "%s", position.first->name)};
    LIST_EACH (gpu, &entry.gpus)
        if (usage_gpu(usage, 0, (uint32_t)gpu->device.physical).block)
            LIST_ADD(arena, &kept->gpus, *gpu);
    return (uint32_t)MAX(position.runs_ahead, 1);
}

bool proxy_lease_take(struct proxy_lease *lease, const char *text, int32_t *taken_gpu,
                      struct error *error)
{
    struct lease wanted;
    struct leases leases;
    if (!join_run(lease, text, error) || !lease_folder_read(error->arena, &leases, error))
        return false;
    if (!lease->has_lease) {
        lease->kept = (struct lease){0};
        lease->runs_ahead = find_kept(lease, &lease->arena, &leases, &lease->kept);
    }
    lease_parse(&lease->arena, text, &wanted);
    if (own_lease_take(lease->own, &wanted, taken_gpu, error) != LEASE_GRANTED)
        return false;
    stop_waiting(lease);
    lease->has_lease = true;
    return true;
}

void proxy_lease_find_kept(const struct proxy_lease *lease, struct arena *arena,
                           const struct leases *leases, struct box_report *report)
{
    if (lease->has_lease)
        report->kept = lease->kept;
    report->runs_ahead =
        lease->has_lease ? lease->runs_ahead : find_kept(lease, arena, leases, &report->kept);
}

int proxy_lease_descriptor(struct proxy_lease *lease)
{
    return lease->is_queued ? queue_wait_descriptor(&lease->wait) : -1;
}

bool proxy_lease_is_turn(struct proxy_lease *lease)
{
    return queue_wait_is_turn(&lease->wait);
}
