#include "config/import/slurm_model.h"

#include <string.h>

#include "base/hostlist.h"

#define MOST_NAMES ((uint64_t)16 * MAX_HOSTS) // in all the lists together

const struct slurm_setting *slurm_get(const struct slurm_statement *statement, enum slurm_key key)
{
    for (uint32_t i = 0; i < statement->count; i++)
        if (statement->settings[i].key == key)
            return &statement->settings[i];
    return NULL;
}

void slurm_add_statement(struct arena *arena, struct slurm_file *file,
                         const struct slurm_setting *settings, size_t count)
{
    LIST_ADD(arena, &file->statements,
             (struct slurm_statement){COPY_ARRAY(arena, settings, count), (uint32_t)count});
}

bool slurm_expand(struct slurm_reader *reader, struct arena *arena,
                  const struct slurm_setting *list, struct strings *names, struct error *error)
{
    if (!hostlist_expand(arena, list->value, list->place, names, error))
        return false;
    reader->names_expanded += names->count;
    return reader->names_expanded <= MOST_NAMES ||
           error_at(error, list->place, "the host lists pass the limit of 16,777,216 names in all");
}

bool slurm_name_hosts(struct slurm_reader *reader, const struct slurm_setting *list,
                      struct error *error)
{
    struct arena *arena = reader->arena, scratch = {0};
    struct strings names = {0};
    bool named = slurm_expand(reader, &scratch, list, &names, error);
    reader->named.count = 0;
    for (size_t i = 0; named && i < names.count; i++) {
        size_t length = strlen(names.items[i]);
        uint32_t host = map_find(&reader->host_names, names.items[i], length);
        if (host == MAP_ABSENT) {
            const char *name = text_copy(arena, names.items[i], length);
            host = map_add(arena, &reader->host_names, name, length, (uint32_t)reader->hosts.count);
            LIST_ADD(arena, &reader->hosts,
                     (struct slurm_host){.name = name, .leaf = SLURM_NONE, .place = list->place});
        }
        LIST_ADD(arena, &reader->named, host);
        if (reader->hosts.count > MAX_HOSTS)
            named = error_at(error, list->place, "this passes the limit of 1,048,576 hosts");
    }
    arena_free(&scratch);
    return named;
}
