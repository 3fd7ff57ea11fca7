#include "store/private/caveats.h"

#include "store/private/bytes.h"

struct sql_value caveats_pack(struct arena *arena, const struct plan *plan)
{
    struct text out = {.arena = arena};
    bytes_put_number(&out, plan->relaxed.count);
    for (size_t i = 0; i < plan->relaxed.count; i++) {
        const struct relaxation *relaxation = &plan->relaxed.items[i];
        bytes_put_text(&out, relaxation->job);
        bytes_put_text(&out, relaxation->rule);
        bytes_put_text(&out, relaxation->asked);
        bytes_put_text(&out, relaxation->got);
        bytes_put_text(&out, relaxation->why);
    }
    for (size_t i = 0; i < plan->notices.count; i++)
        bytes_put_text(&out, plan->notices.items[i]);
    return sql_blob(out.bytes, out.length);
}

static const char *take_text(struct arena *arena, struct byte_reader *in)
{
    const char *text = bytes_copy_text(arena, in);
    return text ? text : "";
}

bool caveats_unpack(struct arena *arena, struct sql_value packed, struct plan *plan)
{
    struct byte_reader in = bytes_open(packed);
    for (uint64_t count = bytes_number(&in); count && !in.broken; count--) {
        struct relaxation relaxation;
        relaxation.job = take_text(arena, &in);
        relaxation.rule = take_text(arena, &in);
        relaxation.asked = take_text(arena, &in);
        relaxation.got = take_text(arena, &in);
        relaxation.why = take_text(arena, &in);
        LIST_ADD(arena, &plan->relaxed, relaxation);
    }
    while (bytes_remain(&in))
        LIST_ADD(arena, &plan->notices, take_text(arena, &in));
    return !in.broken;
}
