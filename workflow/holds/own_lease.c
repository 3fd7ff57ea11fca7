#include "workflow/holds/own_lease.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/clock.h"
#include "os/suspension.h"
#include "workflow/holds/lease_conflict.h"
#include "workflow/holds/lease_file.h"
#include "workflow/holds/lease_folder.h"
#include "workflow/holds/queue_wake.h"
#include "workflow/holds/run_identity.h"

enum { LONGEST_COMMAND = 1024 };

struct own_lease {
    struct arena *arena;
    const char *file_name;
    int file, folder_lock; // -1 while there is none
    bool for_agent, was_overtaken, defers_suspension;
    double lock_seconds;
    LIST(uint64_t) seen; // a digest of each lease that had GPUs at own_lease_lock
    struct lease lease;
    struct own_pipe pipe;
};

static struct own_lease *join_run(struct arena *arena, const char *run_identity)
{
    run_identity_adopt(run_identity);
    struct own_lease *own = NEW(arena, struct own_lease);
    *own = (struct own_lease){arena,
                              lease_file_name(arena, run_identity),
                              .file = -1,
                              .folder_lock = -1,
                              .pipe.descriptor = -1,
                              .lock_seconds = LEASE_LOCK_SECONDS,
                              .lease.run_identity = run_identity};
    return own;
}

struct own_lease *own_lease_new(struct arena *arena, struct error *error)
{
    const char *run_identity = run_identity_new(arena, error);
    return run_identity ? join_run(arena, run_identity) : NULL;
}

struct own_lease *own_lease_for_agent(struct arena *arena, const char *run_identity)
{
    struct own_lease *own = join_run(arena, run_identity);
    own->file_name = text_format(arena, "%s-%d", own->file_name, getpid());
    own->for_agent = true;
    return own;
}

const struct lease *own_lease_current(const struct own_lease *own)
{
    return &own->lease;
}

void own_lease_describe(struct own_lease *own, int64_t id, const char *command)
{
    if (id)
        own->lease.id = id;
    if (command && (!own->lease.command || strncmp(own->lease.command, command, LONGEST_COMMAND)))
        own->lease.command = text_format(own->arena, "%.*s", LONGEST_COMMAND, command);
}

void own_lease_name_store(struct own_lease *own, const char *path)
{
    if (own->lease.store)
        return;
    char *folder = *path == '/' ? NULL : getcwd(NULL, 0);
    own->lease.store =
        text_format(own->arena, "%s%s%s", folder ? folder : "", folder ? "/" : "", path);
    free(folder);
}

// `lease`, with all that stays the same throughout the run.
static struct lease as_own(const struct own_lease *own, struct lease lease)
{
    lease.run_identity = own->lease.run_identity;
    lease.since = own->lease.since;
    lease.place.turn = own->lease.place.turn;
    lease.user = own->lease.user;
    lease.store = own->lease.store;
    lease.id = own->lease.id;
    lease.command = own->lease.command;
    return lease;
}

void own_lease_unlock(struct own_lease *own)
{
    if (own->folder_lock >= 0)
        close(own->folder_lock);
    own->folder_lock = -1;
    suspension_allow(&own->defers_suspension);
}

// 0 if it takes no GPU from this run.
static uint64_t digest_of_gpus(struct arena *arena, const struct own_lease *own, struct lease lease)
{
    if (lease.waiting || !lease.gpus.count ||
        text_equal(lease.run_identity, own->lease.run_identity))
        return 0;
    lease.ports.count = 0;
    lease.queue = lease.command = NULL;
    lease.id = 0;
    const char *text = lease_text(arena, &lease);
    return hash_bytes(text, strlen(text)) | 1;
}

static bool lock_and_read(struct own_lease *own, struct arena *arena, lease_reader *read,
                          struct leases *leases, struct error *error)
{
    own_lease_unlock(own);
    suspension_defer(&own->defers_suspension);
    own->folder_lock = lease_folder_lock(&own->lock_seconds, error);
    if (own->folder_lock < 0 || !read(arena, leases, error)) {
        own_lease_unlock(own);
        return false;
    }
    own->seen.count = 0;
    LIST_EACH (lease, leases)
        LIST_ADD(own->arena, &own->seen, digest_of_gpus(arena, own, *lease));
    if (!own->lease.since)
        own->lease.since = own->lease.place.turn = leases_next_time(leases);
    LIST_EACH (lease, leases) {
        if (!own->lease.user && (lease->waiting || lease->queue))
            own->lease.user = lease_file_owner(own->arena, geteuid());
        if (lease->waiting && text_equal(lease->run_identity, own->lease.run_identity))
            own->lease.place.turn = MAX(own->lease.place.turn, lease->place.turn);
    }
    return true;
}

bool own_lease_lock(struct own_lease *own, struct arena *arena, struct leases *leases,
                    struct error *error)
{
    return lock_and_read(own, arena, lease_folder_read, leases, error);
}

static bool was_removed(int file)
{
    struct stat status;
    return file >= 0 && fstat(file, &status) == 0 && status.st_nlink == 0;
}

static void close_pipe(struct own_lease *own)
{
    if (own->pipe.descriptor < 0)
        return;
    lease_file_remove(own->arena, own->pipe.named.name);
    close(own->pipe.descriptor);
    own->pipe.descriptor = -1;
}

// Gives an entry its pipe, and takes it from any other lease.
static bool settle_pipe(struct own_lease *own, struct arena *scratch, struct error *error)
{
    if (own->lease.waiting && own->pipe.descriptor >= 0 && !was_removed(own->pipe.descriptor) &&
        text_equal(queue_pipe_of(scratch, &own->lease, own->file_name).name, own->pipe.named.name))
        return true;
    close_pipe(own);
    if (!own->lease.waiting)
        return true;
    own->pipe.named = queue_pipe_of(own->arena, &own->lease, own->file_name);
    own->pipe.descriptor = queue_pipe_create(scratch, &own->pipe.named, error);
    own->pipe.generation++;
    return own->pipe.descriptor >= 0;
}

static bool write_file(struct own_lease *own, const struct lease *lease, struct error *error)
{
    if (own->file < 0 || was_removed(own->file)) {
        int file = lease_file_create(own->arena, own->file_name, error);
        if (file < 0)
            return false;
        if (own->file >= 0)
            close(own->file);
        own->file = file;
    }
    struct arena scratch = {0};
    bool written = lease_file_write(&scratch, own->file, lease, error);
    if (written)
        own->lease = *lease;
    written = written && settle_pipe(own, &scratch, error);
    arena_free(&scratch);
    return written;
}

// This needs no lock, since to readers a file that is not whole yet is one that is still missing.
void own_lease_renew(struct own_lease *own)
{
    struct arena scratch = {0};
    if (was_removed(own->file) || was_removed(own->pipe.descriptor))
        write_file(own, &own->lease, &(struct error){.arena = &scratch});
    else if (own->file >= 0)
        futimens(own->file, NULL);
    arena_free(&scratch);
}

const struct own_pipe *own_lease_pipe(const struct own_lease *own)
{
    return &own->pipe;
}

void own_lease_set_asleep(struct own_lease *own, bool is_asleep)
{
    struct arena scratch = {0};
    own->lease.place.is_asleep = is_asleep;
    write_file(own, &own->lease, &(struct error){.arena = &scratch});
    arena_free(&scratch);
}

// Under the folder's lock, so that the next to choose finds the turns as they then stand.
static void tell_queue(struct own_lease *own, struct lease before)
{
    if (before.waiting && !own->lease.waiting) {
        before.user = lease_file_owner(own->arena, geteuid());
        queue_pass_turn(&before, &own->lease);
    } else if (!before.waiting && (before.gpus.count || before.queue)) {
        queue_wake();
    }
}

static bool look_again(struct own_lease *own, struct error *error)
{
    struct arena scratch = {0};
    struct leases leases;
    bool read = lease_folder_read(&scratch, &leases, error);
    LIST_EACH (lease, &leases) {
        uint64_t digest = digest_of_gpus(&scratch, own, *lease);
        bool is_new = digest != 0;
        LIST_EACH (seen, &own->seen)
            is_new &= *seen != digest;
        own->was_overtaken |= is_new;
    }
    arena_free(&scratch);
    return read;
}

bool own_lease_was_overtaken(const struct own_lease *own)
{
    return own->was_overtaken;
}

// As when a run's plan is compared with the holds again, and still fits.
static bool gives_up_nothing(const struct lease *before, const struct lease *after)
{
    bool is_same = !before->waiting && !after->waiting && before->gpus.count == after->gpus.count &&
                   text_equal(before->queue, after->queue);
    for (size_t i = 0; is_same && i < before->gpus.count; i++)
        is_same = before->gpus.items[i].device.physical == after->gpus.items[i].device.physical;
    return is_same;
}

static bool change_and_unlock(struct own_lease *own, struct lease lease, bool checks,
                              struct error *error)
{
    struct lease before = own->lease;
    lease = as_own(own, lease);
    bool written = write_file(own, &lease, error) && (!checks || look_again(own, error));
    if (!gives_up_nothing(&before, &lease))
        tell_queue(own, before);
    own_lease_unlock(own);
    return written;
}

bool own_lease_hold(struct own_lease *own, const struct plan *plan, struct error *error)
{
    struct lease lease = {0};
    if (plan->cluster->local_host != NO_HOST)
        lease = leases_of_plan(own->arena, plan)[plan->cluster->local_host];
    lease.name = plan->request->name;
    lease.queue = own->lease.queue;
    lease.ports = own->lease.ports; // between attempts, other replicas still listen on them
    own->was_overtaken = false;
    return change_and_unlock(own, lease, lease.gpus.count, error);
}

static bool is_same_entry(const struct lease *a, const struct lease *b)
{
    struct arena scratch = {0};
    bool is_same = text_equal(lease_text(&scratch, a), lease_text(&scratch, b));
    arena_free(&scratch);
    return is_same;
}

bool own_lease_queue(struct own_lease *own, const struct lease *entry, struct error *error)
{
    if (own->for_agent && entry->since)
        own->lease.since = entry->since;
    struct lease copy = as_own(own, *entry);
    copy.place.is_asleep = own->lease.waiting && own->lease.place.is_asleep;
    copy.place.pid = getpid();
    copy.place.pid_namespace = queue_pid_namespace();
    copy.place.behind = 0;
    // A run may try for days, and each copy is kept.
    if (own->lease.waiting && is_same_entry(&copy, &own->lease))
        return change_and_unlock(own, own->lease, false, error);
    copy.gpus.items = COPY_ARRAY(own->arena, entry->gpus.items, entry->gpus.count);
    copy.gpus.capacity = copy.gpus.count;
    copy.queue = entry->queue ? text_format(own->arena, "%s", entry->queue) : NULL;
    return change_and_unlock(own, copy, false, error);
}

void own_lease_drop(struct own_lease *own)
{
    bool had_file = own->file >= 0;
    if (had_file)
        lease_file_remove(own->arena, own->file_name);
    close_pipe(own);
    own_lease_forget(own);
    own->lease = as_own(own, (struct lease){0});
    if (had_file)
        queue_wake();
    own_lease_unlock(own);
}

bool own_lease_show(struct own_lease *own, const char *name, struct error *error)
{
    return change_and_unlock(own, (struct lease){.name = name}, false, error);
}

void own_lease_forget(struct own_lease *own)
{
    if (own->file >= 0)
        close(own->file);
    if (own->pipe.descriptor >= 0)
        close(own->pipe.descriptor);
    own->file = own->pipe.descriptor = -1;
}

void own_lease_empty(struct own_lease *own)
{
    if (own->file >= 0)
        change_and_unlock(own, (struct lease){.name = own->lease.name}, false,
                          &(struct error){.arena = own->arena});
}

bool own_lease_leave_queue(struct own_lease *own, struct error *error)
{
    if (!own->lease.queue)
        return true;
    struct lease lease = own->lease;
    lease.queue = NULL;
    struct arena scratch = {0};
    bool is_locked =
        lock_and_read(own, &scratch, lease_folder_read_runs, &(struct leases){0}, error);
    arena_free(&scratch);
    return is_locked && change_and_unlock(own, lease, false, error);
}

static enum lease_answer judge(const struct own_lease *own, struct arena *arena,
                               const struct lease *wanted, const struct leases *others,
                               int32_t *physical, struct error *error)
{
    // The leader's own GPUs were granted by the solve, which knows what its store has released.
    if (own->for_agent && !lease_gpus_are_free(arena, wanted, others, physical, error))
        return LEASE_GPU_TAKEN;
    return lease_ports_are_free(arena, wanted, &own->lease, others, error) ? LEASE_GRANTED
                                                                           : LEASE_PORT_TAKEN;
}

static enum lease_answer take(struct own_lease *own, struct arena *arena,
                              const struct lease *wanted, int32_t *physical, struct error *error)
{
    // Markers have no ports.
    lease_reader *read = own->for_agent ? lease_folder_read : lease_folder_read_runs;
    struct leases others;
    if (!lock_and_read(own, arena, read, &others, error))
        return LEASE_FAILED;
    struct lease before = own->lease;
    before.name = wanted->name;
    enum lease_answer answer = judge(own, arena, wanted, &others, physical, error);
    if (answer != LEASE_GRANTED)
        return answer;
    answer = write_file(own, wanted, error) && read(arena, &others, error)
                 ? judge(own, arena, wanted, &others, physical, error)
                 : LEASE_FAILED;
    if (answer != LEASE_GRANTED)
        write_file(own, &before, &(struct error){.arena = arena});
    else if (!gives_up_nothing(&before, wanted))
        tell_queue(own, before);
    return answer;
}

enum lease_answer own_lease_take(struct own_lease *own, const struct lease *wanted,
                                 int32_t *physical, struct error *error)
{
    struct arena scratch = {0};
    enum lease_answer answer = take(own, &scratch, wanted, physical, error);
    own_lease_unlock(own);
    arena_free(&scratch);
    return answer;
}
