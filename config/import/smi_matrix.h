// The matrix that `nvidia-smi topo -m` prints, wherever it lies in a text.
#pragma once

#include "config/import/import.h"

struct smi_matrix {
    struct gpu_set *gpus; // with links, affinities and NICs; NULL if the text has no matrix
    struct place place;   // of its heading
    bool pcie_only;       // from `topo -mp`, which leaves NVLink out
};

// The text at the same offsets, with blanks in place of what terminals and web pages add:
// escapes, code fences, table bars, quote marks and odd spaces.
const char *smi_clean(struct arena *arena, const char *pasted);

// `text` is the source, cleaned. Fails on a second matrix, counting one already in `matrix`.
bool smi_matrix_read(struct arena *arena, const struct source *source, const char *text,
                     struct smi_matrix *matrix, struct error *error);
