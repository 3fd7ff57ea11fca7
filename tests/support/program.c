#include "tests/support/program.h"

#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "cuda/driver.h"
#include "tests/support/standin.h"

enum { TIMEOUT_SECONDS = 120, POLL_MICROSECONDS = 500, STRAGGLER_SECONDS = 2 };

static const char *absolute(struct arena *arena, const char *path)
{
    char *resolved = realpath(path, NULL);
    assert_non_null(resolved);
    const char *copy = text_format(arena, "%s", resolved);
    free(resolved);
    return copy;
}

int scratch_setup(void **state)
{
    struct arena *arena = calloc(1, sizeof *arena);
    struct scratch *scratch = *state = NEW(arena, struct scratch);
    scratch->arena = arena;
    const char *temporary = getenv("TMPDIR");
    char *folder = text_format(arena, "%s/dpengine-test-XXXXXX", temporary ? temporary : "/tmp");
    assert_non_null(mkdtemp(folder));
    scratch->folder = absolute(arena, folder);
    scratch->root = absolute(arena, ".");
    scratch->store = scratch_path(scratch, "placements.db");
    scratch->program = build_path(scratch, "dpengine");

    static const char *const inherited[] = {"ASAN_OPTIONS", "UBSAN_OPTIONS"};
    for (size_t i = 0; i < COUNT_OF(inherited); i++)
        scratch_setenv(scratch, inherited[i], getenv(inherited[i]));
    scratch_setenv(scratch, "PATH",
                   text_format(arena, "%s/tests/launchers:%s", scratch->root, getenv("PATH")));
    scratch_setenv(scratch, "HOME", scratch->folder);
    scratch_setenv(scratch, "TMPDIR", scratch->folder);
    scratch_setenv(scratch, "DPENGINE_CLAIMS_DIR", scratch->folder);
    scratch_setenv(scratch, "DPENGINE_FSROOT", scratch->folder);
    scratch_setenv(scratch, "DPENGINE_DB", scratch->store);
    // The tests expect a machine without GPUs, and must leave real ones alone.
    if (driver_is_present())
        standin_present(scratch, "");
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    remove(path);
    return 0;
}

int scratch_teardown(void **state)
{
    struct scratch *scratch = *state;
    LIST_EACH (pid, &scratch->running) {
        // One that the test has reaped itself may have passed its id on.
        if (waitpid(*pid, NULL, WNOHANG) == 0) {
            kill(-*pid, SIGKILL);
            waitpid(*pid, NULL, 0);
        }
    }
    LIST_EACH (document, &scratch->documents)
        json_decref(*document);
    chmod(scratch->folder, 0700);
    nftw(scratch->folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    struct arena *arena = scratch->arena;
    arena_free(arena);
    free(arena);
    return 0;
}

const char *scratch_path(struct scratch *scratch, const char *name)
{
    return *name == '/' ? name : text_format(scratch->arena, "%s/%s", scratch->folder, name);
}

const char *source_path(struct scratch *scratch, const char *name)
{
    return text_format(scratch->arena, "%s/%s", scratch->root, name);
}

const char *build_path(struct scratch *scratch, const char *name)
{
    const char *build = getenv("TEST_BUILD");
    return text_format(scratch->arena, "%s/%s", absolute(scratch->arena, build ? build : "build"),
                       name);
}

const char *scratch_write_bytes(struct scratch *scratch, const char *name, const void *bytes,
                                size_t size)
{
    const char *path = scratch_path(scratch, name);
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));)
        mkdir(text_copy(scratch->arena, path, (size_t)(slash - path)), 0777);
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
    return path;
}

const char *scratch_write(struct scratch *scratch, const char *name, const char *text)
{
    return scratch_write_bytes(scratch, name, text, strlen(text));
}

const char *scratch_read(struct scratch *scratch, const char *name)
{
    FILE *file = fopen(scratch_path(scratch, name), "re");
    if (!file)
        return NULL;
    struct text text = {.arena = scratch->arena};
    char block[16384];
    for (size_t size; (size = fread(block, 1, sizeof block, file)) > 0;)
        text_add(&text, block, size);
    fclose(file);
    return text_string(&text);
}

void scratch_setenv(struct scratch *scratch, const char *name, const char *value)
{
    struct strings kept = {0};
    const char *prefix = text_format(scratch->arena, "%s=", name);
    LIST_EACH (entry, &scratch->environment)
        if (strncmp(*entry, prefix, strlen(prefix)) != 0)
            LIST_ADD(scratch->arena, &kept, *entry);
    if (value)
        LIST_ADD(scratch->arena, &kept, text_format(scratch->arena, "%s%s", prefix, value));
    scratch->environment = kept;
}

static char *const *vector(struct arena *arena, const struct strings *strings)
{
    char **items = NEW_ARRAY(arena, char *, strings->count + 1);
    for (size_t i = 0; i < strings->count; i++)
        items[i] = (char *)strings->items[i];
    return items;
}

struct process program_start(struct scratch *scratch, struct start start)
{
    struct arena *arena = scratch->arena;
    const char *stem = text_format(arena, ".streams/%u", scratch->started++);
    const char *input =
        scratch_write(scratch, text_format(arena, "%s.in", stem), start.input ? start.input : "");
    struct process process = {
        .out_path = scratch_write(scratch, text_format(arena, "%s.out", stem), ""),
        .err_path = scratch_write(scratch, text_format(arena, "%s.err", stem), ""),
    };

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, 0, input, O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, 1, process.out_path, O_WRONLY | O_APPEND, 0);
    // The lock lasts while any process has this standard error: see has_gone.
    int errors = open(process.err_path, O_WRONLY | O_APPEND | O_CLOEXEC);
    assert_int_equal(flock(errors, LOCK_SH), 0);
    posix_spawn_file_actions_adddup2(&actions, errors, 2);
    if (start.output_fd)
        posix_spawn_file_actions_adddup2(&actions, start.output_fd, 1);

    // A test runner in the background would otherwise pass on an ignored SIGINT.
    sigset_t every_signal;
    sigfillset(&every_signal);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &every_signal);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);

    struct strings words = {0};
    LIST_ADD(arena, &words, start.program ? start.program : scratch->program);
    for (const char *const *word = start.arguments; word && *word; word++)
        LIST_ADD(arena, &words, *word);
    // glibc 2.28 cannot give the child another folder.
    int here = open(".", O_PATH | O_CLOEXEC);
    assert_int_equal(chdir(scratch->folder), 0);
    int failure = posix_spawnp(&process.pid, words.items[0], &actions, &attributes,
                               vector(arena, &words), vector(arena, &scratch->environment));
    assert_int_equal(fchdir(here), 0);
    close(here);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    close(errors);
    if (failure)
        fail_msg("cannot start %s: %s", words.items[0], strerror(failure));
    LIST_ADD(arena, &scratch->running, process.pid);
    LIST_ADD(arena, &scratch->processes, process);
    return process;
}

struct outcome program_wait(struct scratch *scratch, struct process process)
{
    int status = 0;
    for (time_t began = time(NULL); waitpid(process.pid, &status, WNOHANG) == 0;) {
        if (time(NULL) - began > TIMEOUT_SECONDS)
            fail_msg("the program does not end:\n%s", scratch_read(scratch, process.err_path));
        usleep(POLL_MICROSECONDS);
    }
    struct outcome outcome = {
        .status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status),
        .out = scratch_read(scratch, process.out_path),
        .err = scratch_read(scratch, process.err_path),
    };
    if (strstr(outcome.err, "Sanitizer:") || strstr(outcome.err, ": runtime error:"))
        fail_msg("%s", outcome.err);
    return outcome;
}

struct outcome program_run(struct scratch *scratch, struct start start)
{
    return program_wait(scratch, program_start(scratch, start));
}

// Whether it has exited, and so has all that it left behind with its streams.
static bool has_gone(const struct process *process)
{
    siginfo_t ended = {0};
    if (waitid(P_PID, process->pid, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && !ended.si_pid)
        return false;
    int errors = open(process->err_path, O_RDONLY | O_CLOEXEC);
    bool is_unlocked = flock(errors, LOCK_EX | LOCK_NB) == 0;
    close(errors);
    return is_unlocked;
}

static const struct process *process_of_stream(const struct scratch *scratch, const char *name)
{
    LIST_EACH (process, &scratch->processes)
        if (text_equal(name, process->out_path) || text_equal(name, process->err_path))
            return process;
    return NULL;
}

// The newest process, if all have gone.
static const struct process *last_to_go(const struct scratch *scratch)
{
    const struct process *last = NULL;
    LIST_EACH (process, &scratch->processes)
        if (!has_gone(last = process))
            return NULL;
    return last;
}

void scratch_await(struct scratch *scratch, const char *name, const char *part)
{
    const struct process *writer = process_of_stream(scratch, name);
    for (time_t began = time(NULL), alive_at = began;; usleep(4 * POLL_MICROSECONDS)) {
        const struct process *gone = !writer            ? last_to_go(scratch)
                                     : has_gone(writer) ? writer
                                                        : NULL;
        const char *text = scratch_read(scratch, name);
        if (text && strstr(text, part))
            return;
        // Another file may yet be written by an agent's task, which has streams of its own.
        alive_at = gone ? alive_at : time(NULL);
        if (gone && (writer || time(NULL) - alive_at > STRAGGLER_SECONDS))
            fail_msg("the program has exited, and \"%s\" is not in %s:\n%.2000s%s", part, name,
                     scratch_read(scratch, gone->out_path), scratch_read(scratch, gone->err_path));
        if (time(NULL) - began > TIMEOUT_SECONDS)
            fail_msg("\"%s\" never came in %s:\n%s", part, name, text ? text : "(no file)");
    }
}

json_t *outcome_json(struct scratch *scratch, struct outcome outcome)
{
    assert_status(outcome, 0);
    json_error_t error;
    json_t *document = json_loads(outcome.out, JSON_REJECT_DUPLICATES, &error);
    if (!document)
        fail_msg("not JSON, at line %d: %s\n%.2000s", error.line, error.text, outcome.out);
    LIST_ADD(scratch->arena, &scratch->documents, document);
    return document;
}

json_t *json_at(json_t *document, const char *path)
{
    json_t *value = document;
    for (const char *step = path; value && *step;) {
        size_t length = strcspn(step, ".");
        value = json_is_array(value) ? json_array_get(value, strtoul(step, NULL, 10))
                                     : json_object_getn(value, step, length);
        step += length + (step[length] == '.');
    }
    if (!value)
        fail_msg("the JSON has no %s", path);
    return value;
}

const char *json_text_at(json_t *document, const char *path)
{
    const char *text = json_string_value(json_at(document, path));
    if (!text)
        fail_msg("%s is not a string", path);
    return text;
}

int64_t json_integer_at(json_t *document, const char *path)
{
    json_t *value = json_at(document, path);
    if (!json_is_integer(value))
        fail_msg("%s is not a whole number", path);
    return json_integer_value(value);
}

const char *scratch_sql(struct scratch *scratch, const char *query)
{
    struct outcome outcome = program_run(
        scratch,
        (struct start){.program = "sqlite3",
                       .arguments = ARGUMENTS("-cmd", ".timeout 30000", scratch->store, query)});
    assert_status(outcome, 0);
    return outcome.out;
}
