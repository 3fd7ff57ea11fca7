#include "workflow/holds/marker.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/clock.h"
#include "report/escape.h"
#include "store/held_plans.h"
#include "workflow/holds/lease_file.h"

#define NAME_PREFIX "dpengine."

// systemd-tmpfiles deletes what has lain in /var/tmp for 30 days, unless it has the sticky bit.
enum { FILE_MODE = S_ISVTX | 0644 };

static const char *const kind_names[] = {"hold", "drain", "end"};

const char *marker_folder_path(void)
{
    return lease_folder_or("/var/tmp");
}

// No other file may be opened. It could be a store called dpengine.db, and closing any descriptor
// of that drops the locks that SQLite has on it.
bool marker_is_file_name(const char *name)
{
    int length = 0;
    char kind[8];
    sscanf(name, NAME_PREFIX "%7[a-z]-%*[0-9a-f]-%*6[0-9A-Za-z]%n", kind, &length);
    for (size_t i = 0; length && !name[length] && i < COUNT_OF(kind_names); i++)
        if (text_equal(kind, kind_names[i]))
            return true;
    return false;
}

static bool fail(struct error *error, const char *action)
{
    error_fail(error, STATUS_SYSTEM,
               "cannot %s \"%s\", where this machine's held plans and drains are shown: %s", action,
               marker_folder_path(), strerror(errno));
    return error_help(error, LEASE_FOLDER_HELP);
}

// A line of JSON, and for a hold a second line with its lease. Keys may be added but never renamed.
const char *marker_text(struct arena *arena, const struct marker *marker)
{
    struct text json = {.arena = arena};
    const struct drain *drain = &marker->drain;
    const struct pair texts[] = {{"kind", kind_names[marker->kind]}, {"store", marker->store},
                                 {"machine", marker->machine},       {"host", drain->device.host},
                                 {"uuid", drain->device.uuid},       {"reason", drain->reason}};
    text_add_string(&json, "{");
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (texts[i].value)
            text_add_format(&json, "\"%s\":\"%s\",", texts[i].key,
                            escape_json(arena, texts[i].value));
    text_add_format(&json,
                    "\"key\":\"%" PRIx64 "\",\"inode\":\"%" PRIx64 "\",\"id\":%" PRId64
                    ",\"since\":%" PRId64 ",\"expires_at\":%" PRId64 ",\"physical\":%d}\n%s",
                    marker->key, marker->store_inode, marker->id, drain->since, marker->expires_at,
                    drain->device.physical,
                    marker->kind == MARKER_HOLD ? lease_text(arena, &marker->lease) : "");
    return text_string(&json);
}

static const char *text_in(struct arena *arena, const json_t *json, const char *key)
{
    const char *text = json_string_value(json_object_get(json, key));
    return text ? text_format(arena, "%s", text) : NULL;
}

bool marker_parse(struct arena *arena, const char *text, struct marker *marker)
{
    size_t length = strcspn(text, "\n");
    json_t *json = json_loadb(text, length, 0, NULL);
    json_int_t id = 0, since = 0, expires_at = 0, physical = 0;
    bool ok = json && !json_unpack(json, "{s:I, s:I, s:I, s:I}", "id", &id, "since", &since,
                                   "expires_at", &expires_at, "physical", &physical);
    const char *kind = text_in(arena, json, "kind"), *key = text_in(arena, json, "key");
    const char *inode = text_in(arena, json, "inode");
    *marker = (struct marker){
        .key = key ? strtoull(key, NULL, 16) : 0,
        .store = text_in(arena, json, "store"),
        .store_inode = inode ? strtoull(inode, NULL, 16) : 0,
        .machine = text_in(arena, json, "machine"),
        .id = id,
        .expires_at = expires_at,
        .drain = {{text_in(arena, json, "host"), text_in(arena, json, "uuid"), (int32_t)physical},
                  .reason = text_in(arena, json, "reason"),
                  .since = since,
                  .whereabouts = HOST_HERE}};
    json_decref(json);
    while (marker->kind < MARKER_END && !text_equal(kind, kind_names[marker->kind]))
        marker->kind++;
    if (!ok || !key || since < 0 || expires_at < 0 || !text_equal(kind, kind_names[marker->kind]))
        return false;
    if (marker->kind == MARKER_HOLD)
        return marker->store && lease_parse(arena, text + length, &marker->lease) &&
               !marker->lease.waiting && marker->lease.since >= 0;
    marker->lease.run_identity = "";
    return marker->kind == MARKER_END ||
           (marker->store && marker->drain.device.host && marker->drain.reason &&
            physical < MAX_GPUS && physical >= (marker->drain.device.uuid ? UNKNOWN_GPU : NO_GPU));
}

static bool read_marker(struct arena *arena, int folder, const char *name, struct marker *marker)
{
    int file = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return false;
    struct stat status;
    const char *text = lease_file_read(arena, file, &status);
    close(file);
    if (!text || !marker_parse(arena, text, marker))
        return false;
    marker->file_name = text_format(arena, "%s", name);
    marker->owner = status.st_uid;
    marker->drain.user = marker->lease.user = lease_file_owner(arena, status.st_uid);
    return true;
}

static int by_key(const void *left, const void *right)
{
    const struct marker *a = left, *b = right;
    return a->key != b->key ? (a->key > b->key) - (a->key < b->key) : (int)b->kind - (int)a->kind;
}

bool markers_read(struct arena *arena, struct markers *markers, struct error *error)
{
    *markers = (struct markers){0};
    DIR *listing = opendir(marker_folder_path());
    if (!listing)
        return errno == ENOENT || fail(error, "read");
    struct marker marker;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (marker_is_file_name(entry->d_name) &&
            read_marker(arena, dirfd(listing), entry->d_name, &marker))
            LIST_ADD(arena, markers, marker);
    closedir(listing);
    if (markers->count)
        qsort(markers->items, markers->count, sizeof marker, by_key);
    const struct marker *end = NULL;
    LIST_EACH (each, markers) {
        end = each->kind == MARKER_END ? each : end;
        if (end && end->key == each->key)
            each->ended_by = end->lease.user;
    }
    return true;
}

// The name ends at random, so that nobody can take it first. Part of a marker does not parse.
bool marker_write(struct arena *arena, const struct marker *marker, struct error *error)
{
    const char *folder = marker_folder_path(), *text = marker_text(arena, marker);
    char *path = text_format(arena, "%s/" NAME_PREFIX "%s-%" PRIx64 "-XXXXXX", folder,
                             kind_names[marker->kind], marker->key);
    int file = mkostemp(path, O_CLOEXEC);
    if (file < 0)
        return fail(error, "write in");
    errno = ENOSPC;
    bool written = (!fchmod(file, FILE_MODE) &&
                    write(file, text, strlen(text)) == (ssize_t)strlen(text) && !fsync(file)) ||
                   fail(error, "write in");
    close(file);
    if (!written)
        unlink(path);
    int names = written ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (names >= 0) {
        fsync(names);
        close(names);
    }
    return written;
}

bool marker_end(struct arena *arena, const struct marker *marker, struct error *error)
{
    return marker_write(arena, &(struct marker){MARKER_END, .key = marker->key}, error);
}

bool marker_take_down(struct arena *arena, const struct marker *marker, struct error *error)
{
    return !unlink(text_format(arena, "%s/%s", marker_folder_path(), marker->file_name)) ||
           errno == ENOENT || !marker_binds(marker) || marker_end(arena, marker, error);
}

bool marker_binds(const struct marker *marker)
{
    return !marker->ended_by && (!marker->expires_at || marker->expires_at > clock_now_ms());
}

void marker_set_store(struct arena *arena, struct marker *marker, const struct store *store)
{
    const char *path = store_file_path(store);
    char *real = realpath(path, NULL);
    marker->store = text_format(arena, "%s", real ? real : path);
    free(real);
    struct stat status;
    marker->store_inode = stat(path, &status) == 0 ? status.st_ino : 0;
}

// A store that was moved keeps its inode, and one that was restored from a backup keeps its path.
static bool is_of_store(const struct marker *marker, const struct store *store)
{
    struct arena scratch = {0};
    struct marker own;
    marker_set_store(&scratch, &own, store);
    bool is_same = text_equal(marker->store, own.store) ||
                   (own.store_inode && marker->store_inode == own.store_inode);
    arena_free(&scratch);
    return is_same;
}

// A store that does not exist yet has only its path.
bool lease_is_of_another_store(const struct lease *lease, const char *store_path)
{
    const char *path = lease->marker ? lease->marker->store : lease->store;
    struct stat its, ours;
    if (!path || text_equal(path, store_path))
        return false;
    return stat(path, &its) != 0 || stat(store_path, &ours) != 0 || its.st_dev != ours.st_dev ||
           its.st_ino != ours.st_ino;
}

// An id and a time do not tell stores apart: a copy has the same, as may one that planned in the
// same millisecond.
enum record_state marker_state(struct store *store, const struct marker *marker)
{
    if (!is_of_store(marker, store))
        return RECORD_UNKNOWN;
    return marker->kind == MARKER_DRAIN
               ? store_drain_state(store, &marker->drain)
               : store_placement_state(store, marker->id, marker->lease.since / 1000000);
}
