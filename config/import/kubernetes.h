// Kubernetes's nodes, from what `kubectl get nodes -o json` or `-o yaml` prints.
#pragma once

#include "config/import/import.h"

struct kubernetes_options {
    struct pairs levels;   // each level's name and node label, outermost first; at most MAX_LEVELS
    struct strings labels; // the node labels that become the hosts'
};

bool kubernetes_import(struct arena *arena, const struct sources *sources,
                       const struct kubernetes_options *options, struct imported *imported,
                       struct error *error);
