#include "workflow/pool/proxy_lease.h"

#include "workflow/holds/queue.h"
#include "workflow/holds/run_identity.h"

void proxy_lease_drop(struct proxy_lease *lease)
{
    queue_wait_end(&lease->wait);
    if (lease->own) {
        own_lease_drop(lease->own);
        // The proxy outlives the run, and must not be taken for one of its processes.
        const char *other = run_identity_new(&lease->arena, &(struct error){.arena = &lease->arena});
        if (other)
            run_identity_adopt(other);
    }
    arena_free(&lease->arena);
    arena_free(&lease->entry_arena);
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
    return true;
}

bool proxy_lease_want(struct proxy_lease *lease, const char *text, bool queues, struct error *error)
{
    if (!*text)
        return true;
    if (!join_run(lease, text, error))
        return false;
    lease_parse(&lease->arena, text, &lease->entry);
    (void)queues;
    return true;
}

bool proxy_lease_take(struct proxy_lease *lease, const char *text, int32_t *taken_gpu,
                      struct error *error)
{
    struct lease wanted;
    return join_run(lease, text, error) && lease_parse(&lease->arena, text, &wanted) &&
           own_lease_take(lease->own, &wanted, taken_gpu, error) == LEASE_GRANTED;
}

void proxy_lease_find_kept(struct proxy_lease *lease, const struct leases *leases,
                           struct box_report *report)
{
    (void)lease, (void)leases, (void)report;
}

int proxy_lease_descriptor(struct proxy_lease *lease)
{
    (void)lease;
    return -1;
}

bool proxy_lease_is_turn(struct proxy_lease *lease)
{
    return lease->is_queued;
}
