// Secrets that are known by their values, and taken out wherever they are repeated.
//
// With WANDB_API_KEY=abcdef among the variables, `upload abcdef` becomes `upload <withheld>`.
#pragma once

#include "engine/request.h"

struct known_secret {
    const char *text;
    size_t length;
    uint32_t older; // the one before it that starts alike, or MAP_ABSENT
};

// All zeros is empty.
struct known_secrets {
    LIST(struct known_secret) all;
    struct map by_text, by_start; // the second gives an index of `newest`
    LIST(uint32_t) newest;
};

// The value is not copied. One that is too short to tell from other text is left out.
void known_secrets_add(struct arena *arena, struct known_secrets *known, const char *value);
// Adds what secrets_withhold would take out.
void known_secrets_add_command(struct arena *arena, struct known_secrets *known,
                               const struct strings *command);
// Adds what is plainly a secret in NAME=VALUE, and so no path or data set's key.
void known_secrets_add_variable(struct arena *arena, struct known_secrets *known,
                                const char *entry);
// The same for every variable under the request's `env`.
void known_secrets_add_env(struct arena *arena, struct known_secrets *known,
                           const struct request *request);

// Each takes out the known ones, and whatever looks like a secret. A word that holds none is the
// very same string.
struct strings known_secrets_withhold(struct arena *arena, const struct known_secrets *known,
                                      const struct strings *command);
const char *known_secrets_withhold_in_text(struct arena *arena, const struct known_secrets *known,
                                           const char *text);
