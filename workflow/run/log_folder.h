// Reading back the files that task_logs.h writes, as one stream in the order of their times.
#pragma once

#include "base/error.h"

struct log_folder;

struct log_folder *log_folder_new(struct arena *arena, const char *path);
// Gives `on_output` the tasks' whole lines that are new since the last call, without their times,
// and labelled if there are several tasks. False if `on_output` was.
bool log_folder_read(struct log_folder *folder,
                     bool (*on_output)(void *context, const char *bytes, size_t length),
                     void *context);
