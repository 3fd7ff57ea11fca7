// Which device each rank had: the `site`, `host` and `seats` tables.
#pragma once

#include "engine/roster.h"
#include "store/private/sql.h"

// Returns the site, which is found or made from the id of the text that describes the cluster.
int64_t seats_find_site(struct store *store, const struct cluster *cluster, int64_t document);
void seats_write(struct store *store, int64_t placement, int64_t site, const struct plan *plan);

void seats_read_roster(struct store *store, struct arena *arena, int64_t placement,
                       struct roster *roster);
// Fills in the devices of a plan of the placement's own request and cluster.
void seats_read_plan(struct store *store, int64_t placement, struct plan *plan);

// Finds the placements that used certain devices.
struct seat_search;
struct device_filter;

struct seat_search *seats_search(struct store *store, const struct device_filter *filter);
bool seats_match(struct seat_search *search, int64_t placement, int64_t site);
// The host and index that a GPU was last recorded under; false if it never was.
bool seats_locate(struct store *store, const char *uuid, struct device_ref *device);
