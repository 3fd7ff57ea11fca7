// The files of samples/, which are built into the program.
#pragma once

#include "base/error.h"

#define SAMPLE_CLUSTER_COMMENT                                                                   \
    "# This cluster is made up. To use your own, give --cluster FILE, or delete all from here\n" \
    "# on to use the Slurm allocation or this machine.\n"

struct sample {
    const char *name;    // its path in samples/, without ".yaml"
    const char *subject; // NULL for a file that is there only for others to name
    const char *text;
};

struct samples {
    LIST_FIELDS(const struct sample);
};

struct samples samples_all(void);
// The name may be in any letter case, and may end in ".yaml". NULL if there is no such sample.
const struct sample *samples_find(const char *name);
// Its text, with the cluster and the model that it names written in place.
const char *sample_text_whole(struct arena *arena, const struct sample *sample);
// Appends each line of `text` after so many spaces.
void sample_add_indented(struct text *out, const char *text, int spaces);
