// Requests and clusters as their users wrote them, each distinct text once: the `document` table.
#pragma once

#include "store/private/sql.h"

// Each returns the text's id.
int64_t documents_add_cluster(struct store *store, const char *text);
// A long cluster inside the request becomes a document of its own, which other requests then share.
int64_t documents_add_request(struct store *store, const struct placement_inputs *inputs);

// NULL only once the store has noted a failure.
const char *documents_read(struct store *store, struct arena *arena, int64_t id);

// What the `digest` column has. `tail` is a null unless the document has a `middle`.
int64_t document_digest(struct sql_value text, int64_t middle, struct sql_value tail);
