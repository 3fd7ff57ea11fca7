#include "engine/packing/share_prices.h"

#include <string.h>

#include "base/arena.h"

enum { ROUNDS = 24 };

// Logarithms and powers of 2 to within 0.01 bits. Unlike libm's, they are the same everywhere.
static const double curvature = 0.344;

static double rough_log2(double x)
{
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    double fraction = (double)(bits & ((UINT64_C(1) << 52) - 1)) * 0x1p-52;
    return (double)(bits >> 52) - 1023 + fraction + curvature * fraction * (1 - fraction);
}

static double rough_exp2(double x)
{
    uint32_t exponent = (uint32_t)(x + 1023);
    uint64_t bits = (uint64_t)exponent << 52;
    double power, fraction = x + 1023 - exponent;
    memcpy(&power, &bits, sizeof power);
    return power * (1 + fraction - curvature * fraction * (1 - fraction));
}

struct share_factor {
    uint32_t size;
    double part;         // of the ranks, for each hundredth of a GPU asked for
    double bits, factor; // the factor, and its logarithm
    double taken;        // how many the free shares take at present
};

struct fillings {
    struct share_factor shares[WHOLE]; // ascending
    uint32_t count;
    double weight[WHOLE + 1]; // of all the ways to fill a free share of each size
};

// The requested shares that fit in a free one.
#define EACH_FITTING(share, fillings, free_share)                                                  \
    for (struct share_factor *share = (fillings)->shares; /* NOLINT(bugprone-macro-parentheses) */ \
         (share) < (fillings)->shares + (fillings)->count && (share)->size <= (free_share);        \
         (share)++)

static void weigh(struct fillings *fillings)
{
    double left_empty = 1;
    for (uint32_t free_share = 0; free_share <= WHOLE; free_share++) {
        double weight = left_empty;
        EACH_FITTING(share, fillings, free_share)
        weight += share->factor * fillings->weight[free_share - share->size];
        fillings->weight[free_share] = weight;
        left_empty /= 2;
    }
}

// Counts the shares that the free ones take, and returns their total size.
static double fill(struct fillings *fillings, const double *supply)
{
    double free_shares[WHOLE + 1], total = 0;
    memcpy(free_shares, supply, sizeof free_shares);
    EACH_FITTING(share, fillings, WHOLE)
    share->taken = 0;
    for (uint32_t free_share = WHOLE; free_share > 0; free_share--) {
        double per_weight = free_shares[free_share] / fillings->weight[free_share];
        EACH_FITTING(share, fillings, free_share)
        {
            double taken = per_weight * share->factor * fillings->weight[free_share - share->size];
            share->taken += taken;
            free_shares[free_share - share->size] += taken;
        }
    }
    EACH_FITTING(share, fillings, WHOLE)
    total += share->taken * share->size;
    return total;
}

// Moves each factor half way to what would give its share the right part of all that is taken.
static void adjust(struct fillings *fillings, double total)
{
    double drift = 0;
    EACH_FITTING(share, fillings, WHOLE)
    {
        share->bits += (rough_log2(share->part * total) - rough_log2(share->taken)) / 2;
        // At this bound a share costs nothing: it only ever takes what would be wasted.
        share->bits = MAX(MIN(share->bits, share->size), -WHOLE);
        drift += share->part * share->bits;
    }
    EACH_FITTING(share, fillings, WHOLE)
    {
        share->bits -= drift * share->size;
        share->factor = rough_exp2(share->bits);
    }
}

void share_prices_find(const struct share_demand *demand, const double *supply,
                       struct share_price *free_shares)
{
    struct fillings fillings = {0};
    double asked = 0;
    for (uint32_t size = 1; size <= WHOLE; size++)
        asked += demand[size].ranks * size;
    for (uint32_t size = 1; size <= WHOLE; size++)
        if (demand[size].ranks > 0)
            fillings.shares[fillings.count++] =
                (struct share_factor){size, demand[size].ranks / asked, .factor = 1};

    weigh(&fillings);
    for (int round = 0; round < ROUNDS && fillings.count > 1; round++) {
        adjust(&fillings, fill(&fillings, supply));
        weigh(&fillings);
    }

    for (uint32_t size = 0; size <= WHOLE; size++) {
        struct share_price free_share = {.worth =
                                             (size + rough_log2(fillings.weight[size])) / WHOLE};
        EACH_FITTING(share, &fillings, size)
        {
            uint32_t rest = size - share->size;
            double chance = share->factor * fillings.weight[rest] / fillings.weight[size];
            free_share.fill += chance * ((double)share->size / WHOLE + free_shares[rest].fill);
            free_share.cpus += chance * (demand[share->size].cpus + free_shares[rest].cpus);
            free_share.memory += chance * (demand[share->size].memory + free_shares[rest].memory);
        }
        free_shares[size] = free_share;
    }
}
