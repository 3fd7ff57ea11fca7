// There may be more files than descriptors, and more text than memory. So each file is read a block
// at a time, and a heap has the files in the order of their next lines.
#include "workflow/run/log_folder.h"

#include <dirent.h>
#include <string.h>
#include <unistd.h>

#include "base/map.h"
#include "workflow/run/run_log.h"

enum {
    TIME_LENGTH = sizeof "2027-01-02T03:12:07.412Z" - 1,
    PREFIX_LENGTH = sizeof "2027-01-02T03:12:07.412Z out " - 1,
    BLOCK_BYTES = 1 << 14,
    LONGEST_LINE = 1 << 20, // far longer than any that dpengine writes
    OUTPUT_BYTES = 1 << 16,
};

struct task_file {
    const char *name;
    int label_length; // of "JOB.REPLICA.TASK" in the name
    off_t offset;
    struct text read;
    size_t line, line_length; // the next in `read`, with its end
};

struct log_folder {
    struct arena *arena;
    const char *path;
    struct map names;
    LIST(struct task_file *) files, heap;
    bool has_several_tasks;
    struct text output;
};

struct log_folder *log_folder_new(struct arena *arena, const char *path)
{
    struct log_folder *folder = NEW(arena, struct log_folder);
    *folder = (struct log_folder){arena, path, .output.arena = arena};
    return folder;
}

static void add_file(struct log_folder *folder, const char *name)
{
    const char *attempt = NULL;
    for (const char *at = name; (at = strstr(at, ".attempt")); at++)
        attempt = at;
    if (!attempt || map_find(&folder->names, name, strlen(name)) != MAP_ABSENT)
        return;
    struct task_file *file = NEW(folder->arena, struct task_file);
    *file = (struct task_file){text_format(folder->arena, "%s", name), (int)(attempt - name),
                               .read.arena = folder->arena};
    map_add(folder->arena, &folder->names, file->name, strlen(name), 0);
    LIST_ADD(folder->arena, &folder->files, file);
    folder->has_several_tasks |=
        strncmp(name, folder->files.items[0]->name, file->label_length + 1) != 0;
}

static bool read_block(const struct log_folder *folder, struct task_file *file)
{
    struct arena scratch = {0};
    int descriptor = run_log_open(text_format(&scratch, "%s/%s", folder->path, file->name));
    arena_free(&scratch);
    if (descriptor < 0)
        return false;
    char bytes[BLOCK_BYTES];
    ssize_t length = pread(descriptor, bytes, sizeof bytes, file->offset);
    close(descriptor);
    if (length <= 0)
        return false;
    file->offset += length;
    file->read.length = file->read.length > LONGEST_LINE ? 0 : file->read.length - file->line;
    if (file->read.length)
        memmove(file->read.bytes, file->read.bytes + file->line, file->read.length);
    file->line = 0;
    text_add(&file->read, bytes, length);
    return true;
}

// Moves to the next line that a task printed, if there is a whole one.
static bool advance(const struct log_folder *folder, struct task_file *file)
{
    for (;;) {
        file->line += file->line_length;
        const char *start = text_string(&file->read) + file->line;
        const char *end = memchr(start, '\n', file->read.length - file->line);
        file->line_length = end ? (size_t)(end + 1 - start) : 0;
        if (!end && !read_block(folder, file))
            return false;
        if (file->line_length > PREFIX_LENGTH && memcmp(start + TIME_LENGTH, " run ", 5) != 0)
            return true;
    }
}

static bool comes_before(const struct task_file *a, const struct task_file *b)
{
    int order = memcmp(a->read.bytes + a->line, b->read.bytes + b->line, TIME_LENGTH);
    return (order ? order : strverscmp(a->name, b->name)) < 0;
}

static void sift_down(struct log_folder *folder, size_t at)
{
    struct task_file **heap = folder->heap.items;
    for (size_t child; (child = 2 * at + 1) < folder->heap.count; at = child) {
        child += child + 1 < folder->heap.count && comes_before(heap[child + 1], heap[child]);
        if (!comes_before(heap[child], heap[at]))
            return;
        struct task_file *lower = heap[at];
        heap[at] = heap[child];
        heap[child] = lower;
    }
}

static void add_line(struct log_folder *folder, const struct task_file *file)
{
    if (folder->has_several_tasks)
        text_add_format(&folder->output, "[%.*s] ", file->label_length, file->name);
    text_add(&folder->output, file->read.bytes + file->line + PREFIX_LENGTH,
             file->line_length - PREFIX_LENGTH);
}

bool log_folder_read(struct log_folder *folder,
                     bool (*on_output)(void *context, const char *bytes, size_t length),
                     void *context)
{
    DIR *listing = opendir(folder->path);
    if (!listing)
        return true;
    for (const struct dirent *entry; (entry = readdir(listing));)
        add_file(folder, entry->d_name);
    closedir(listing);

    folder->heap.count = 0;
    LIST_EACH (file, &folder->files)
        if (advance(folder, *file))
            LIST_ADD(folder->arena, &folder->heap, *file);
    for (size_t at = folder->heap.count / 2; at-- > 0;)
        sift_down(folder, at);
    while (folder->heap.count) {
        add_line(folder, folder->heap.items[0]);
        if (!advance(folder, folder->heap.items[0]))
            folder->heap.items[0] = folder->heap.items[--folder->heap.count];
        sift_down(folder, 0);
        if (folder->heap.count && folder->output.length < OUTPUT_BYTES)
            continue;
        if (!on_output(context, folder->output.bytes, folder->output.length))
            return false;
        folder->output.length = 0;
    }
    return true;
}
