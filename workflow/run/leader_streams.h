// The leader's side of the standard input and terminal of a task that an agent starts.
//
// Input that is no terminal is looked at, sent, and taken only when the agent reports that the task
// has read it. So the task takes no more than it would on this machine.
//
// A task that has the whole terminal gets every key from its start, and its own terminal acts on
// them. In a pipeline or in the background, other programs may need the keys. Then the task starts
// in the background of its terminal, and gets them only once it tries to use that.
#pragma once

#include "workflow/agents/watch.h"
#include "workflow/run/monitor.h"

struct leader_streams;

struct leader_streams *leader_streams_new(struct arena *arena, struct watch *watch,
                                          struct run_console *console,
                                          struct task_listener listener);
// Call it before the first task is sent to its host. One that is `attached` would share this
// process's streams if it ran here; any other gets only input that is no terminal.
void leader_streams_begin(struct leader_streams *streams, uint32_t host, bool attached);
// Passes on what has come. Call it before each wait.
void leader_streams_serve(struct leader_streams *streams);
// Takes any message, before the run's monitor does.
void leader_streams_hear(struct leader_streams *streams, const struct message *message);
// Suspends the tasks and this process, and continues them when this process is.
void leader_streams_suspend(struct leader_streams *streams);
// This process has been continued, perhaps after a shell changed the terminal's modes.
void leader_streams_continue(struct leader_streams *streams);
// Whether the input could not be read or the output written. On this machine the task would have
// had that error itself. Call it when the task has exited.
bool leader_streams_have_failed(const struct leader_streams *streams);
// The host no longer runs its tasks.
void leader_streams_lose(struct leader_streams *streams, uint32_t host);
void leader_streams_close(struct leader_streams *streams);
