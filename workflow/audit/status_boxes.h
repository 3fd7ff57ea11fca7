// What the other boxes of the default pool add to `status`.
#pragma once

#include "workflow/holds/occupancy.h"
#include "workflow/pool/survey.h"

struct box_status {
    uint32_t host;
    const char *name;
    struct survey survey;
    struct occupancy occupancy;
};

struct status_boxes {
    const struct cluster *cluster;
    LIST_FIELDS(struct box_status); // those that have answered
};

// Surveys them, and brings their markers into step with the store, outside any transaction. A box
// that does not answer gets a warning.
struct status_boxes status_boxes_survey(const struct context *context, struct store *store);
// Fills in each `occupancy`, inside a transaction.
bool status_boxes_read(const struct context *context, struct store *store,
                       struct status_boxes *boxes, struct error *error);

// "id 12 on lab2", for a run or a held plan that this store lacks. NULL if it was typed here.
const char *lease_typed_elsewhere(const struct context *context, const struct lease *lease);
