#include "engine/solver/polish.h"

#include "base/sort.h"
#include "engine/solver/exact.h"

enum {
    SURE_RANKS = 8,
    SURE_GPUS = 16,
    NEARBY_DEVICES = 32,
    MOST_RIDERS = 8,
    STEPS = 150000,
    STEPS_IN_ONE_HOST = 20000000
};

struct gatherer {
    struct state *state;
    struct exact *exact;
    uint32_t hosts[EXACT_DEVICES], host_count, device_count, gpu_count;
};

bool polish_applies(const struct state *state)
{
    uint64_t ranks = 0;
    LIST_EACH (crew, &state->crews)
        ranks += (uint64_t)crew->replicas * crew->ranks;
    return ranks <= EXACT_SEATS;
}

static bool fits_some_seat(const struct gatherer *gatherer, struct device device)
{
    for (uint32_t i = 0; i < gatherer->exact->seat_count; i++)
        if (state_fits(gatherer->state, gatherer->exact->seats[i], device))
            return true;
    return false;
}

static uint32_t list_devices(const struct gatherer *gatherer, uint32_t host, struct device *devices)
{
    uint32_t count = 0;
    for (uint32_t i = 0;
         gatherer->state->open_in_host[host] && i < state_usable(gatherer->state, host).count; i++)
        if (fits_some_seat(gatherer, state_gpu(gatherer->state, host, i)))
            devices[count++] = state_gpu(gatherer->state, host, i);
    if (fits_some_seat(gatherer, state_cpu(host)))
        devices[count++] = state_cpu(host);
    return count;
}

// Fails if that would make more than `most` devices.
static bool add_host(struct gatherer *gatherer, uint32_t host, uint32_t most)
{
    for (uint32_t i = 0; i < gatherer->host_count; i++)
        if (gatherer->hosts[i] == host)
            return true;
    struct device devices[MAX_GPUS + 1];
    uint32_t count = list_devices(gatherer, host, devices);
    if (gatherer->device_count + count > most)
        return false;
    if (count)
        gatherer->hosts[gatherer->host_count++] = host;
    gatherer->device_count += count;
    gatherer->gpu_count += count - (count && devices[count - 1].physical == NO_GPU);
    return true;
}

// Takes every host if they have few enough devices, and returns true. Otherwise takes the hosts in
// use, and some more under the same switch.
static bool gather(struct gatherer *gatherer)
{
    const struct state *state = gatherer->state;
    const struct exact *exact = gatherer->exact;
    bool whole = true;
    for (uint32_t host = 0; host < state->cluster->hosts.count && whole; host++)
        whole = add_host(gatherer, host, EXACT_DEVICES);
    if (whole)
        return true;
    gatherer->host_count = gatherer->device_count = gatherer->gpu_count = 0;
    for (uint32_t i = 0; i < exact->seat_count && exact->found; i++)
        add_host(gatherer, exact->best[i].host, EXACT_DEVICES);
    for (uint32_t i = 0; i < exact->seat_count && exact->previous; i++)
        if (exact->previous[i].host != NO_HOST)
            add_host(gatherer, exact->previous[i].host, EXACT_DEVICES);
    struct region rack =
        exact->found ? state->tree.regions[state->cluster->hosts.items[exact->best[0].host].domain]
                     : (struct region){0};
    for (uint32_t at = rack.begin;
         at < rack.end && add_host(gatherer, state->tree.host_at[at], NEARBY_DEVICES);)
        at++;
    return false;
}

static void list_seats(struct state *state, const struct formers *formers, struct exact *exact,
                       struct device *previous)
{
    LIST_EACH (crew, &state->crews) {
        for (uint32_t i = 0; i < crew->replicas * crew->ranks; i++) {
            struct seat seat = {crew, i / crew->ranks, i % crew->ranks};
            previous[exact->seat_count] = NO_DEVICE;
            LIST_EACH (former, formers)
                if (former->crew == crew && former->replica == seat.replica)
                    previous[exact->seat_count] = former->devices[seat.rank];
            for (size_t guest = 1; guest < MIN(crew->jobs.count, MOST_RIDERS); guest++)
                exact->riders[exact->seat_count] +=
                    seat.rank < state->problem->request->jobs.items[crew->jobs.items[guest]].ranks;
            exact->best[exact->seat_count] = *state_device(state, seat);
            exact->seats[exact->seat_count++] = seat;
        }
    }
    exact->previous = formers->count ? previous : NULL;
}

enum outcome polish_plan(struct state *state, const struct formers *formers, bool placed)
{
    struct exact exact = {.whole_replicas = true, .found = placed};
    struct device previous[EXACT_SEATS];
    list_seats(state, formers, &exact, previous);
    state_clear(state);

    struct gatherer gatherer = {.state = state, .exact = &exact};
    bool whole = gather(&gatherer);
    sort_items(gatherer.hosts, gatherer.host_count, NULL);
    for (uint32_t i = 0; i < gatherer.host_count; i++)
        exact.device_count +=
            list_devices(&gatherer, gatherer.hosts[i], exact.devices + exact.device_count);
    bool small = whole && gatherer.gpu_count <= SURE_GPUS;
    exact.steps = small && exact.seat_count <= SURE_RANKS ? UINT64_MAX
                  : small && gatherer.host_count == 1     ? STEPS_IN_ONE_HOST
                                                          : STEPS;
    exact.weigh_room = whole || !placed;
    for (size_t j = 0; j < state->problem->request->jobs.count; j++)
        exact.weigh_room &= state->problem->jobs[j].spread_limit == 1; // room would crowd them
    exact_solve(state, &exact);

    for (uint32_t i = 0; i < exact.seat_count && exact.found; i++)
        state_place(state, exact.seats[i], exact.best[i]);
    return exact.found             ? OUTCOME_PLACED
           : whole && exact.proven ? OUTCOME_IMPOSSIBLE
                                   : OUTCOME_GAVE_UP;
}
