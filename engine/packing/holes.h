// What the free part of a GPU, a hole, can expect from a mix of shares.
//
// A hole of 53% is worth 47% where many jobs take 47%, and one of 19% is worth nothing unless small
// jobs outnumber such holes. To find these worths, every way of filling a hole gets a weight: the
// product of a factor for each share in it, halved for each 1% that it wastes. The factors are
// adjusted until filling all the cluster's holes by those weights takes shares in the proportions
// in which they arrive. A hole's worth is then the logarithm of the sum of its weights. These are
// the dual prices of the cutting-stock problem, smoothed so that they change gradually with the
// mix.
#pragma once

#include <stdint.h>

// Shares and holes are measured in hundredths of a GPU here.
enum { WHOLE = 100 };

// The ranks that asked for one share.
struct share_demand {
    double ranks;
    double cpus, memory; // of the host: the mean for one rank
};

struct hole {
    double worth;        // in GPUs
    double fill;         // what it can expect to be given, in GPUs
    double cpus, memory; // what that will need of the host
};

// Each array is indexed by size, from 0 to WHOLE. There must be demand and supply for whole GPUs.
void holes_appraise(const struct share_demand *demand, const double *supply, struct hole *holes);
