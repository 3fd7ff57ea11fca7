// The files of `log_dir`: one for each task and attempt, in a folder of the run's own.
//
// Only a thread touches the disk, so one that is full or hung holds up nothing. Lines wait for it
// in memory, up to a limit, and past that they are counted and dropped.
#pragma once

#include "report/tasks.h"

struct task_logs;

// Makes the folder, and fails if it cannot be written in. One that is merely slow is no failure.
struct task_logs *task_logs_open(const char *folder, struct error *error);
// The task's lines go to a new file from here on. The first call names the run's folder.
void task_logs_start(struct task_logs *logs, int64_t run_id, const struct tasks *tasks,
                     const struct task *task, uint32_t attempt);
// One line, with or without its end. `source` is a word that goes between the time and the text.
void task_logs_add(struct task_logs *logs, uint32_t task, const char *source, const char *bytes,
                   size_t length);

// Hands lines to the thread, which sends a SIGCHLD when it is ready for more. Returns something
// that the user has not been told yet, or NULL.
const char *task_logs_advance(struct task_logs *logs, struct arena *arena);
// The run's own folder; NULL until the thread has made it.
const char *task_logs_folder(const struct task_logs *logs);
// Whether there are lines to write, and the disk still answers.
bool task_logs_are_busy(struct task_logs *logs);
// Returns what to tell the user of lines that were not written, or NULL.
const char *task_logs_close(struct task_logs *logs, struct arena *arena);
