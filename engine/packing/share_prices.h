// The worth of the free share of a GPU, given the mix of shares that jobs ask for.
//
// A free share of 53% is worth 47% where many jobs take 47%. One of 19% is worth nothing, unless
// there are more small jobs than such shares. To find these worths, every way of filling a free
// share gets a weight: the product of a factor for each job in it, halved for each 1% that it
// wastes. The factors are adjusted until filling the whole cluster by those weights takes jobs in
// the proportions in which they arrive. The worth is then the logarithm of the sum of the weights.
// These are the dual prices of the cutting-stock problem, smoothed so that they change gradually.
#pragma once

#include <stdint.h>

// Shares are measured in hundredths of a GPU here.
enum { WHOLE = 100 };

// The ranks that asked for one share.
struct share_demand {
    double ranks;
    double cpus, memory; // of the host: the mean for one rank
};

struct share_price {
    double worth;        // in GPUs
    double fill;         // what it can expect to be given, in GPUs
    double cpus, memory; // what that will need of the host
};

// Each array is indexed by size, from 0 to WHOLE. There must be demand and supply for whole GPUs.
void share_prices_find(const struct share_demand *demand, const double *supply,
                       struct share_price *free_shares);
