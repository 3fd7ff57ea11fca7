#include "engine/solver/exact_model.h"

#include <string.h>

#include "base/sort.h"
#include "engine/score/distance.h"

static bool same_replica(struct seat a, struct seat b)
{
    return a.crew == b.crew && a.replica == b.replica;
}

static void describe_seat(struct exact_model *model, struct state *state, uint32_t index)
{
    const struct exact *exact = model->exact;
    struct seat seat = exact->seats[index];
    uint32_t neighbours = crew_neighbours(seat.crew, seat.rank);
    for (uint32_t other = 0; other < exact->seat_count; other++) {
        for (uint32_t n = 0; n < neighbours && same_replica(seat, exact->seats[other]); n++)
            if (seat.crew->neighbours[n].rank == exact->seats[other].rank)
                model->weight[index][other] += seat.crew->neighbours[n].weight;
        if (model->weight[index][other] == 0)
            continue;
        uint8_t *partners = model->partners[index];
        uint32_t at = model->partner_count[index]++;
        for (; at > 0 && model->weight[index][partners[at - 1]] < model->weight[index][other]; at--)
            partners[at] = partners[at - 1];
        partners[at] = (uint8_t)other;
    }
    for (uint32_t device = 0; device < exact->device_count; device++)
        model->fitting[index] |= (uint64_t)state_fits(state, seat, exact->devices[device])
                                 << device;
    model->takes_whole_gpu[index] = !seat.crew->shares_gpus && !state_on_cpu(state, seat);
    if (exact->whole_replicas && seat.rank == 0)
        model->rounding += seat.crew->rounding;
}

static void describe_device(struct exact_model *model, uint32_t index)
{
    const struct exact *exact = model->exact;
    uint64_t keys[EXACT_DEVICES];
    for (uint32_t other = 0; other < exact->device_count; other++) {
        uint64_t distance =
            cluster_distance(model->state->cluster, exact->devices[index], exact->devices[other]);
        model->distance[index][other] = (double)distance;
        model->host_devices[index] |=
            (uint64_t)(exact->devices[index].host == exact->devices[other].host) << other;
        keys[other] = sort_key(distance, other);
    }
    sort_keys(keys, exact->device_count);
    for (uint32_t i = 0; i < exact->device_count; i++)
        model->by_distance[index][i] = (uint8_t)sort_key_index(keys[i]);
}

// Whether two devices are the same in themselves, wherever they are.
static bool serve_alike(const struct exact_model *model, uint32_t a, uint32_t b)
{
    const struct exact *exact = model->exact;
    struct device p = exact->devices[a], q = exact->devices[b];
    for (uint32_t seat = 0; seat < exact->seat_count; seat++) {
        const struct device *was = exact->previous ? &exact->previous[seat] : &NO_DEVICE;
        if ((model->fitting[seat] >> a & 1) != (model->fitting[seat] >> b & 1) ||
            (was->host == p.host && was->physical == p.physical) ||
            (was->host == q.host && was->physical == q.physical))
            return false;
    }
    if (p.physical == NO_GPU || q.physical == NO_GPU)
        return p.physical == q.physical;
    return state_gpus_alike(model->state, p, q);
}

static bool are_twins(const struct exact_model *model, uint32_t a, uint32_t b)
{
    const struct exact *exact = model->exact;
    const struct cluster *cluster = model->state->cluster;
    if (exact->devices[a].host != exact->devices[b].host || !serve_alike(model, a, b))
        return false;
    uint32_t island_a = scope_domain(cluster, SCOPE_NVLINK, exact->devices[a]),
             island_b = scope_domain(cluster, SCOPE_NVLINK, exact->devices[b]);
    for (uint32_t other = 0; other < exact->device_count; other++) {
        uint32_t island = scope_domain(cluster, SCOPE_NVLINK, exact->devices[other]);
        if (other != a && other != b &&
            (model->distance[a][other] != model->distance[b][other] ||
             (island == island_a) != (island == island_b)))
            return false;
    }
    return true;
}

// `a` and `b` are the first devices of their hosts.
static bool are_twin_hosts(const struct exact_model *model, uint32_t a, uint32_t b)
{
    const struct device *devices = model->exact->devices;
    if (model->host_devices[a] >> a != model->host_devices[b] >> b ||
        !state_hosts_alike(model->state, devices[a].host, devices[b].host))
        return false;
    for (int i = 0; i < __builtin_popcountll(model->host_devices[a]); i++)
        if (devices[a + i].physical != devices[b + i].physical || !serve_alike(model, a + i, b + i))
            return false;
    return true;
}

static uint32_t first_of_host(const struct exact_model *model, uint32_t device)
{
    return (uint32_t)__builtin_ctzll(model->host_devices[device]);
}

void exact_model_build(struct exact_model *model, struct state *state, const struct exact *exact)
{
    model->state = state;
    model->exact = exact;
    for (uint32_t seat = 0; seat < exact->seat_count; seat++)
        describe_seat(model, state, seat);
    for (uint32_t device = 0; device < exact->device_count; device++)
        describe_device(model, device);
    for (uint32_t b = 0; b < exact->device_count; b++) {
        for (uint32_t a = 0; a < b; a++) {
            model->twins[b] |= (uint64_t)are_twins(model, a, b) << a;
            if (a == first_of_host(model, a) && b == first_of_host(model, b))
                model->twin_hosts[b] |= (uint64_t)are_twin_hosts(model, a, b) << a;
        }
    }
}

void exact_model_nearest(const struct exact_model *model, uint32_t device, uint64_t available,
                         uint32_t count, double *distances)
{
    const struct exact *exact = model->exact;
    uint32_t filled = 0;
    double last = 0;
    for (uint32_t i = 0; i < exact->device_count && filled < count; i++) {
        uint32_t other = model->by_distance[device][i];
        bool is_cpu = exact->devices[other].physical == NO_GPU;
        if (!(available >> other & 1) || (other == device && !is_cpu))
            continue;
        distances[filled++] = last = model->distance[device][other];
        if (is_cpu) // which takes any number of ranks
            break;
    }
    while (filled < count)
        distances[filled++] = last;
}

bool exact_model_has_earlier_twin(const struct exact_model *model, uint32_t device, uint64_t used)
{
    if (!(used >> device & 1) && model->twins[device] & ~used)
        return true;
    if (used & model->host_devices[device])
        return false;
    for (uint64_t left = model->twin_hosts[first_of_host(model, device)]; left; left &= left - 1)
        if (!(used & model->host_devices[__builtin_ctzll(left)]))
            return true;
    return false;
}

// Whether two ranks of one replica can trade devices in any plan, at no change in cost.
static bool ranks_interchange(const struct exact_model *model, uint32_t a, uint32_t b)
{
    struct seat p = model->exact->seats[a], q = model->exact->seats[b];
    if (model->fitting[a] != model->fitting[b] || p.crew->jobs.count > 1 ||
        (p.crew->rounding > 0 && p.crew->meshes.count > 1))
        return false;
    LIST_EACH (partition, &p.crew->blocks)
        if (partition->block_of[p.rank] != partition->block_of[q.rank])
            return false;
    for (uint32_t other = 0; other < model->exact->seat_count; other++)
        if (other != a && other != b && model->weight[a][other] != model->weight[b][other])
            return false;
    return true;
}

static bool replicas_interchange(const struct exact_model *model, struct seat seat)
{
    LIST_EACH (binding, &seat.crew->bindings)
        if (!binding->partition && binding->bonds_per_replica)
            return false;
    return seat.crew->alike && model->exact->whole_replicas;
}

// Among the seats from `first` to `end`, which are one replica's.
static void order_by_traffic(const struct exact_model *model, uint8_t *order, uint32_t first,
                             uint32_t end)
{
    for (uint32_t at = first; at < end; at++) {
        uint32_t best = at;
        double most = -1;
        for (uint32_t i = at; i < end; i++) {
            double traffic = 0;
            for (uint32_t k = first; k < (at == first ? end : at); k++)
                traffic += model->weight[order[i]][order[k]];
            if (traffic > most) {
                most = traffic;
                best = i;
            }
        }
        uint8_t chosen = order[best];
        memmove(order + at + 1, order + at, best - at);
        order[at] = chosen;
    }
}

void exact_model_order(const struct exact_model *model, bool by_traffic, uint8_t *order,
                       int8_t *mirror)
{
    const struct exact *exact = model->exact;
    for (uint32_t seat = 0; seat < exact->seat_count; seat++) {
        order[seat] = (uint8_t)seat;
        mirror[seat] = -1;
    }
    for (uint32_t first = 0, end, before = 0; first < exact->seat_count;
         before = first, first = end) {
        for (end = first;
             end < exact->seat_count && same_replica(exact->seats[first], exact->seats[end]);)
            end++;
        if (by_traffic)
            order_by_traffic(model, order, first, end);
        if (exact->previous)
            continue;
        if (first && exact->seats[before].crew == exact->seats[first].crew &&
            replicas_interchange(model, exact->seats[first]))
            mirror[order[first]] = (int8_t)order[before];
        for (uint32_t later = first + 1; later < end; later++)
            for (uint32_t earlier = first; earlier < later; earlier++)
                if (ranks_interchange(model, order[earlier], order[later]))
                    mirror[order[later]] = (int8_t)order[earlier];
    }
}
