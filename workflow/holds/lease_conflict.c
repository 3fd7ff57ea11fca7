#include "workflow/holds/lease_conflict.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "workflow/holds/lease_file.h"
#include "workflow/holds/marker.h"

// Binding without listening takes the port for an instant, and lets nobody connect.
static bool port_is_free(uint16_t port)
{
    int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return true;
    // As the frameworks do, so that the last run's closed connections do not keep a port.
    setsockopt(probe, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
    bool bound = bind(probe, (struct sockaddr *)&address, sizeof address) == 0;
    close(probe);
    return bound;
}

bool lease_ports_are_free(struct arena *arena, const struct lease *wanted,
                          const struct lease *current, const struct leases *others,
                          struct error *error)
{
    uint64_t *kept = NEW_ARRAY(arena, uint64_t, (UINT16_MAX + 1) / 64);
    LIST_EACH (port, &current->ports)
        kept[*port / 64] |= UINT64_C(1) << *port % 64;
    uint64_t *leased = NEW_ARRAY(arena, uint64_t, (UINT16_MAX + 1) / 64);
    LIST_EACH (other, others)
        LIST_EACH (port, &other->ports)
            if (!text_equal(other->run_identity, wanted->run_identity))
                leased[*port / 64] |= UINT64_C(1) << *port % 64;
    LIST_EACH (port, &wanted->ports)
        if ((leased[*port / 64] >> *port % 64 & 1) ||
            !((kept[*port / 64] >> *port % 64 & 1) || port_is_free(*port)))
            return error_fail(error, STATUS_SYSTEM, "port %u is in use", *port);
    return true;
}

// Others are added one at a time, so that the error can name the run that leaves no room.
bool lease_gpus_are_free(struct arena *arena, const struct lease *wanted,
                         const struct leases *others, int32_t *physical, struct error *error)
{
    if (!wanted->gpus.count)
        return true;
    struct cluster *cluster = lease_cluster(arena, wanted);
    cluster->local_host = 0;
    struct usage *usage = usage_new(arena, cluster);
    const char *user = lease_file_owner(arena, geteuid());
    LIST_EACH (other, others) {
        // An agent has no store, so it knows the plan that its run took up by its name.
        bool is_own_plan =
            other->marker && text_equal(other->name, wanted->name) && text_equal(other->user, user);
        bool is_drain = other->marker && other->marker->kind == MARKER_DRAIN;
        if (other->waiting || is_own_plan || text_equal(other->run_identity, wanted->run_identity))
            continue;
        if (is_drain)
            drain_add_to_usage(&other->marker->drain, usage);
        lease_add_to_usage(other, usage, 0);
        LIST_EACH (gpu, &wanted->gpus) {
            if (usage_gpu_fits(usage, (struct device){0, (int16_t)gpu->device.physical, 0},
                               gpu->amount))
                continue;
            *physical = gpu->device.physical;
            if (is_drain)
                return error_fail(
                    error, STATUS_NO_PLAN,
                    "GPU %d is drained until someone types `dpengine resume` there: %s", *physical,
                    text_printable(arena, other->marker->drain.reason));
            return error_fail(error, STATUS_NO_PLAN, "GPU %d is leased by %s", *physical,
                              lease_subject(arena, other));
        }
    }
    return true;
}
