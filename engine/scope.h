// The kinds of domain that a rule can name.
#pragma once

#include "engine/request.h"

// A scope is a depth in the switch tree, or one of these. A larger one is narrower, except that
// NVLink may span hosts.
enum { SCOPE_NONE = 0, SCOPE_HOST = MAX_LEVELS + 1, SCOPE_NVLINK };

// SCOPE_NONE if there is no rule, or the cluster has no such level.
uint32_t scope_of(const struct cluster *cluster, struct domain_rule rule);
const char *scope_name(const struct cluster *cluster, uint32_t scope);
// Equal for two devices just when one domain of the scope holds both.
uint32_t scope_domain(const struct cluster *cluster, uint32_t scope, struct device device);
