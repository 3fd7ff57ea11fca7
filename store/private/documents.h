// Requests and clusters, each distinct text once: the `document` table.
#pragma once

#include "store/private/sql.h"

// Each returns the text's id.
int64_t documents_add_cluster(struct store *store, const char *text);
// A cluster inside it becomes a document of its own, which other requests then share.
int64_t documents_add_request(struct store *store, const char *text);
