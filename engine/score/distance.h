// How far apart two devices are.
#pragma once

#include "engine/cluster.h"

uint64_t cluster_distance(const struct cluster *cluster, struct device a, struct device b);
