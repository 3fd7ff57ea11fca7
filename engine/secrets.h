// What a secret in a command looks like, so that it is never stored.
//
//     sh -c 'HF_TOKEN=abc python serve.py --api-key xyz --port 80'
//
// becomes the same with <withheld> for abc and xyz. A value is known by the name before it, by its
// place in a URL or a header, or by the prefix that its issuer gives it. A script's `$HF_TOKEN` is
// no secret, and stays.
#pragma once

#include "engine/request.h"

// As many words as `command` has. One that holds no secret is the very same string.
struct strings secrets_withhold(struct arena *arena, const struct strings *command);
// The same for a shell script or other free text.
const char *secrets_withhold_in_text(struct arena *arena, const char *text);
// Adds to `found` what secrets_withhold would take out.
void secrets_list(struct arena *arena, const struct strings *command, struct strings *found);
