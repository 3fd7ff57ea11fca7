// What a task on another host gets from the shell in which the run was started.
#pragma once

#include "workflow/agents/launcher.h"
#include "workflow/agents/wire.h"

// The user's variables, apart from those of this machine and this login, and the resource limits.
struct pairs carried_variables(struct arena *arena, enum launcher_kind launcher_kind);

// The VERB_FOLDER that has this process's umask and active Python environment, and `with_folder`
// its working folder.
struct message carried_folder(struct arena *arena, bool with_folder);
// Gives this process the umask and the folder. Fails if this host lacks what it needs.
bool carried_folder_enter(const struct message *message, bool needs_environment,
                          struct error *error);
