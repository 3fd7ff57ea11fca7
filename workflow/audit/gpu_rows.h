// Who has each GPU of one box, from its survey and from the store.
#pragma once

#include "engine/gpu_rows.h"
#include "store/drains.h"
#include "store/holds.h"
#include "workflow/pool/survey.h"

struct hold_on_host {
    const struct hold *hold;
    const struct host_gpus *gpus;
    const char *command; // of its run; NULL if there is none
    uint32_t mean_share; // over all of its GPUs
};

// All that is known of one host.
struct box_facts {
    const struct survey *survey; // NULL if it was not asked, or did not answer
    const char *why_silent;
    LIST(struct hold_on_host) holds; // the store's that name it
    LIST(const struct drain *) drains;
};

// `stored` is what the store's holds and drains take from the cluster. `now` is in seconds.
struct box_rows box_rows_of(struct arena *arena, const struct usage *stored, uint32_t host,
                            const struct box_facts *facts, int64_t now);
