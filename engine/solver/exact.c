// Seats take devices in a fixed order. At each node, every seat still to be placed keeps the
// devices that fit it, and is charged for the cheapest of them: its traffic to the seats already
// placed, plus half of its other traffic as if that went to the nearest devices left (the
// Gilmore-Lawler bound). Of choices that mirror each other, only the first is tried.
#include "engine/solver/exact.h"

#include <float.h>

#include "engine/score/distance.h"
#include "engine/solver/exact_model.h"
#include "engine/solver/leftover.h"

enum { TIE_STEPS = 60000 };

struct search {
    struct state *state;
    struct exact *exact;
    struct exact_model model;
    uint8_t order[EXACT_SEATS];
    int8_t mirror[EXACT_SEATS];  // the seat whose device this one's may not come before, or -1
    uint8_t chosen[EXACT_SEATS]; // by seat
    uint32_t most_moves;
    uint64_t steps;

    bool among_ties, tie_seen;
    double cost;
    struct leftover leftover;
};

// What each unplaced seat may take, and its traffic from there to the placed ones.
struct node {
    uint64_t fitting[EXACT_SEATS];
    double pull[EXACT_SEATS][EXACT_DEVICES];
    double cost;
    uint32_t moves;
    uint64_t used;
};

// The ranks that would move, guests' included.
static uint32_t moves_to(const struct exact *exact, uint32_t index, struct device device)
{
    const struct device *was = exact->previous ? &exact->previous[index] : &NO_DEVICE;
    return was->host != NO_HOST && (was->host != device.host || was->physical != device.physical)
               ? exact->riders[index] + 1
               : 0;
}

// With every seat placed.
static double placed_cost(const struct search *search)
{
    const struct exact *exact = search->exact;
    double cost = 0;
    for (uint32_t a = 0; a < exact->seat_count; a++) {
        struct seat seat = exact->seats[a];
        if (exact->whole_replicas && seat.rank == 0)
            cost += (double)state_replica_cost(search->state, seat.crew, seat.replica);
        for (uint32_t b = 0; b < a && !exact->whole_replicas; b++)
            cost +=
                search->model.weight[a][b] *
                (double)cluster_distance(search->state->cluster, *state_device(search->state, seat),
                                         *state_device(search->state, exact->seats[b]));
    }
    return cost;
}

// Costs are whole numbers, but their bounds are sums of fractions.
static bool too_dear(const struct search *search, double bound)
{
    const double tolerance = 1e-4;
    return bound - search->model.rounding > search->cost - (search->among_ties ? 0 : 1) + tolerance;
}

static void consider(struct search *search)
{
    struct exact *exact = search->exact;
    double cost = placed_cost(search);
    if (too_dear(search, cost + search->model.rounding))
        return;
    if (search->among_ties) {
        struct leftover leftover = leftover_measure(search->state, exact->seats, exact->seat_count);
        int comparison =
            cost < search->cost - 0.5 ? -1 : leftover_compare(&leftover, &search->leftover);
        search->steps -= MIN(search->steps, 20 * exact->seat_count);
        if (comparison > 0 || (comparison == 0 && search->tie_seen))
            return;
        search->leftover = leftover;
        search->tie_seen = true;
    }
    search->cost = cost;
    exact->found = true;
    for (uint32_t seat = 0; seat < exact->seat_count; seat++)
        exact->best[seat] = *state_device(search->state, exact->seats[seat]);
}

// Narrows what the seats from `depth` on may take. Returns all that any may, or 0 at a dead end.
static uint64_t narrow(struct search *search, struct node *node, uint32_t depth)
{
    const struct exact *exact = search->exact;
    uint64_t any = 0, for_whole = 0;
    uint32_t whole = 0, moves = node->moves;
    for (uint32_t i = depth; i < exact->seat_count; i++) {
        uint32_t seat = search->order[i];
        uint32_t fewest_moves = UINT8_MAX + 1;
        for (uint64_t left = node->fitting[seat]; left; left &= left - 1) {
            int device = __builtin_ctzll(left);
            search->steps -= search->steps > 0;
            uint32_t moves_here = moves_to(exact, seat, exact->devices[device]);
            if (state_fits(search->state, exact->seats[seat], exact->devices[device]))
                fewest_moves = MIN(fewest_moves, moves_here);
            else
                node->fitting[seat] &= ~(1ULL << device);
        }
        moves += fewest_moves;
        if (!node->fitting[seat])
            return 0;
        any |= node->fitting[seat];
        if (search->model.takes_whole_gpu[seat]) {
            for_whole |= node->fitting[seat];
            whole++;
        }
    }
    return moves <= search->most_moves && whole <= (uint32_t)__builtin_popcountll(for_whole) ? any
                                                                                             : 0;
}

// Fills `price` for the seat at `depth`, and returns the least that the later seats add.
static double bound_rest(const struct search *search, const struct node *node, uint32_t depth,
                         uint64_t available, double *price)
{
    const struct exact_model *model = &search->model;
    uint32_t count = search->exact->seat_count, unplaced = 0;
    double nearest[EXACT_DEVICES][EXACT_SEATS], rest = 0;
    for (uint64_t left = available; left; left &= left - 1)
        exact_model_nearest(model, (uint32_t)__builtin_ctzll(left), available, count - depth - 1,
                            nearest[__builtin_ctzll(left)]);
    for (uint32_t i = depth; i < count; i++)
        unplaced |= 1U << search->order[i];

    for (uint32_t i = depth; i < count; i++) {
        uint32_t seat = search->order[i], partners = 0;
        double weights[EXACT_SEATS], least = DBL_MAX;
        for (uint32_t k = 0; k < model->partner_count[seat]; k++)
            if (unplaced >> model->partners[seat][k] & 1)
                weights[partners++] = model->weight[seat][model->partners[seat][k]] / 2;
        for (uint64_t left = node->fitting[seat]; left; left &= left - 1) {
            int device = __builtin_ctzll(left);
            double own = node->pull[seat][device];
            for (uint32_t k = 0; k < partners; k++)
                own += weights[k] * nearest[device][k];
            least = MIN(least, own);
            if (i == depth)
                price[device] = own;
        }
        rest += i == depth ? 0 : least;
    }
    return rest;
}

static uint64_t worth_trying(const struct search *search, const struct node *node, uint32_t seat)
{
    uint64_t devices = node->fitting[seat];
    if (search->mirror[seat] >= 0)
        devices &= ~0ULL << search->chosen[search->mirror[seat]];
    for (uint64_t left = devices; left; left &= left - 1)
        if (exact_model_has_earlier_twin(&search->model, (uint32_t)__builtin_ctzll(left),
                                         node->used))
            devices &= ~(left & -left);
    return devices;
}

static void explore(struct search *search, struct node *node, uint32_t depth);

static void descend(struct search *search, const struct node *node, uint32_t depth, uint32_t device)
{
    struct exact *exact = search->exact;
    uint32_t seat = search->order[depth];
    struct node child;
    child.cost = node->cost + node->pull[seat][device];
    child.moves = node->moves + moves_to(exact, seat, exact->devices[device]);
    child.used = node->used | 1ULL << device;
    if (child.moves > search->most_moves)
        return;
    for (uint32_t i = depth + 1; i < exact->seat_count; i++) {
        uint32_t other = search->order[i];
        child.fitting[other] = node->fitting[other];
        for (uint32_t d = 0; d < exact->device_count; d++)
            child.pull[other][d] = node->pull[other][d] + search->model.weight[seat][other] *
                                                              search->model.distance[device][d];
    }
    search->chosen[seat] = (uint8_t)device;
    state_place(search->state, exact->seats[seat], exact->devices[device]);
    explore(search, &child, depth + 1);
    state_unplace(search->state, exact->seats[seat]);
}

static void explore(struct search *search, struct node *node, uint32_t depth)
{
    if (depth == search->exact->seat_count) {
        consider(search);
        return;
    }
    uint64_t available = narrow(search, node, depth);
    if (!available)
        return;
    double price[EXACT_DEVICES], rest = bound_rest(search, node, depth, available, price);
    uint64_t untried = worth_trying(search, node, search->order[depth]);
    while (untried && search->steps) {
        int device = __builtin_ctzll(untried);
        for (uint64_t left = untried; left && !search->among_ties; left &= left - 1)
            if (price[__builtin_ctzll(left)] < price[device])
                device = __builtin_ctzll(left);
        untried &= ~(1ULL << device);
        if (!too_dear(search, node->cost + price[device] + rest))
            descend(search, node, depth, (uint32_t)device);
    }
}

static void run(struct search *search)
{
    exact_model_order(&search->model, !search->among_ties, search->order, search->mirror);
    struct node root = {0};
    for (uint32_t seat = 0; seat < search->exact->seat_count; seat++)
        root.fitting[seat] = search->model.fitting[seat];
    explore(search, &root, 0);
}

// Returns how many seats the answer so far moves.
static uint32_t measure_best(struct search *search)
{
    struct exact *exact = search->exact;
    uint32_t moves = 0;
    for (uint32_t seat = 0; seat < exact->seat_count; seat++) {
        state_place(search->state, exact->seats[seat], exact->best[seat]);
        moves += moves_to(exact, seat, exact->best[seat]);
    }
    search->cost = placed_cost(search);
    if (search->among_ties)
        search->leftover = leftover_measure(search->state, exact->seats, exact->seat_count);
    for (uint32_t seat = 0; seat < exact->seat_count; seat++)
        state_unplace(search->state, exact->seats[seat]);
    return moves;
}

void exact_solve(struct state *state, struct exact *exact)
{
    struct search search = {.state = state, .exact = exact, .steps = exact->steps};
    exact_model_build(&search.model, state, exact);
    bool given = exact->found;
    uint32_t given_moves = given ? measure_best(&search) : 0;
    for (uint32_t seat = 0; seat < exact->seat_count && !given; seat++)
        given_moves += moves_to(exact, seat, NO_DEVICE);
    double given_cost = given ? search.cost : DBL_MAX;

    // Allows one more move at a time, until something fits or the given answer's are reached.
    for (exact->found = false; !exact->found && search.most_moves <= given_moves;
         search.most_moves++) {
        search.cost = search.most_moves == given_moves ? given_cost : DBL_MAX;
        run(&search);
    }
    exact->found |= given;
    exact->proven = search.steps > 0;

    if (exact->found && exact->weigh_room) {
        search.among_ties = true;
        search.most_moves = measure_best(&search);
        search.steps = TIE_STEPS;
        run(&search);
    }
}
