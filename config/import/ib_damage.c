// A dump does not say how the fabric was meant to be. So damage is what differs from the usual.
#include <string.h>

#include "base/units.h"
#include "config/import/ib_fabric.h"
#include "config/import/tally.h"

// Adds "TITLE: a, b, c and 4 more" if there is any item.
static void report(const struct ib_fabric *fabric, const char *title, const struct strings *items)
{
    enum { MOST_SHOWN = 32 };
    if (!items->count)
        return;
    struct arena *arena = fabric->arena;
    struct strings shown = {import_sorted(arena, items), .count = MIN(items->count, MOST_SHOWN)};
    size_t more = items->count - shown.count;
    import_notice(arena, fabric->imported, "%s: %s%s", title, text_join(arena, &shown, ", "),
                  more ? text_format(arena, " and %s more", units_count(arena, more)) : "");
}

static const char *counted(const struct ib_fabric *fabric, size_t count, const char *noun)
{
    return text_format(fabric->arena, "%s %s%s", units_count(fabric->arena, count), noun,
                       text_plural(count));
}

static const char *switch_name(const struct ib_fabric *fabric, uint32_t index)
{
    return fabric->switches.items[index].name;
}

// "leaf1 port 7", or in a chassis "core/L03 port 7".
static const char *port_name(const struct ib_fabric *fabric, const struct ib_link *link, int end)
{
    const struct ib_switch *chip = &fabric->switches.items[link->chips[end]];
    return text_format(fabric->arena, "%s%s%s port %u", chip->name, chip->slot ? "/" : "",
                       chip->slot ? chip->slot : "", link->ports[end]);
}

static const char *link_name(const struct ib_fabric *fabric, const struct ib_link *link)
{
    if (ib_is_adapter(link))
        return text_format(fabric->arena, "%s on %s",
                           link->host == IB_NONE ? "an adapter" : link->description,
                           port_name(fabric, link, 0));
    int lower = ib_tier(fabric, link, 0) == ib_tier(fabric, link, 1)
                    ? link->chips[1] < link->chips[0]
                    : ib_tier(fabric, link, 1) < ib_tier(fabric, link, 0);
    return text_format(fabric->arena, "%s to %s", port_name(fabric, link, lower),
                       port_name(fabric, link, !lower));
}

// A leaf group with under half the usual leaves is of another design, such as a rack of CPU hosts.
static void report_missing_leaves(const struct ib_fabric *fabric)
{
    struct arena *arena = fabric->arena;
    size_t count = fabric->switches.count;
    uint32_t *leaves = NEW_ARRAY(arena, uint32_t, count);
    struct strings *hosts = NEW_ARRAY(arena, struct strings, count), items = {0};
    struct tally sizes = {0};
    for (size_t i = 0; i < count; i++)
        leaves[fabric->groups[i]] += fabric->switches.items[i].tier == 0;
    LIST_EACH (host, &fabric->hosts) {
        if (host->is_wanted) {
            tally_add(arena, &sizes, 0, leaves[host->group]);
            LIST_ADD(arena, &hosts[host->group], host->name);
        }
    }
    uint32_t usual = tally_count(arena, &sizes, 1)->usual;
    for (uint32_t i = 0; i < count; i++)
        if (hosts[i].count && leaves[i] < usual && 2 * leaves[i] >= usual)
            LIST_ADD(arena, &items,
                     text_format(arena, "%s's leaf group has %u of %u, for %s",
                                 switch_name(fabric, i), leaves[i], usual,
                                 import_names(arena, &hosts[i])));
    report(fabric, "missing leaves", &items);
}

static void report_missing_uplinks(const struct ib_fabric *fabric, uint32_t tier)
{
    struct arena *arena = fabric->arena;
    uint32_t *uplinks = NEW_ARRAY(arena, uint32_t, fabric->switches.count);
    LIST_EACH (link, &fabric->links)
        for (int end = 0; end < 2 && ib_joins_switches(link); end++)
            uplinks[link->ends[end]] += ib_tier(fabric, link, !end) == tier + 1;
    struct tally counts = {0};
    for (uint32_t i = 0; i < fabric->switches.count; i++)
        if (fabric->switches.items[i].tier == tier)
            tally_add(arena, &counts, 0, uplinks[i]);
    uint32_t usual = tally_count(arena, &counts, 1)->usual;
    struct strings items = {0};
    size_t missing = 0;
    for (uint32_t i = 0; i < fabric->switches.count; i++) {
        if (fabric->switches.items[i].tier == tier && uplinks[i] < usual) {
            missing += usual - uplinks[i];
            LIST_ADD(arena, &items,
                     text_format(arena, "%s has %u", switch_name(fabric, i), uplinks[i]));
        }
    }
    report(fabric,
           text_format(arena, "%s, where a %s usually has %u",
                       counted(fabric, missing, "missing uplink"),
                       tier ? "switch of that tier" : "leaf", usual),
           &items);
}

static void report_chassis(const struct ib_fabric *fabric)
{
    struct arena *arena = fabric->arena;
    uint64_t *inward = NEW_ARRAY(arena, uint64_t, fabric->switches.count);
    uint64_t *outward = NEW_ARRAY(arena, uint64_t, fabric->switches.count);
    LIST_EACH (link, &fabric->links)
        for (int end = 0; end < 2 - ib_is_adapter(link); end++)
            (link->ends[0] == link->ends[1] ? inward : outward)[link->chips[end]] += link->speed;
    struct strings items = {0};
    for (size_t i = 0; i < fabric->switches.count; i++) {
        const struct ib_switch *chip = &fabric->switches.items[i];
        if (inward[i] && outward[i] > inward[i])
            LIST_ADD(arena, &items,
                     text_format(arena, "%s/%s is at %s:1", chip->name,
                                 chip->slot ? chip->slot : chip->description,
                                 units_real(arena, (double)outward[i] / (double)inward[i], 3)));
    }
    report(fabric, "a chassis is counted as non-blocking, but these chips lack links to its spines",
           &items);
}

// A switch's cables to adapters are compared with each other, and so are those to switches.
static void report_speeds(const struct ib_fabric *fabric)
{
    struct arena *arena = fabric->arena;
    size_t count = fabric->switches.count, unknown = 0;
    struct tally cards = {0}, cables = {0};
    LIST_EACH (link, &fabric->links) {
        unknown += !link->speed;
        if (ib_is_adapter(link))
            tally_add(arena, &cards, fabric->groups[link->ends[0]], link->speed);
        for (int end = 0; end < 2 && !ib_is_adapter(link); end++)
            tally_add(arena, &cables, link->ends[end], link->speed);
    }
    const struct tally_result *card = tally_count(arena, &cards, count);
    const struct tally_result *cable = tally_count(arena, &cables, count);
    struct strings items = {0};
    LIST_EACH (link, &fabric->links) {
        uint32_t usual = ib_is_adapter(link)
                             ? card[fabric->groups[link->ends[0]]].usual
                             : MAX(cable[link->ends[0]].usual, cable[link->ends[1]].usual);
        bool matters = link->host == IB_NONE || fabric->hosts.items[link->host].is_wanted;
        if (matters && link->speed && link->speed < usual)
            LIST_ADD(arena, &items,
                     text_format(arena, "%s (%s of %s Gb/s)", link_name(fabric, link),
                                 units_thousandths(arena, link->speed),
                                 units_thousandths(arena, usual)));
    }
    report(fabric, counted(fabric, items.count, "slow link"), &items);
    if (unknown)
        import_notice(arena, fabric->imported,
                      "the dump gives no speed for %s; run a newer ibnetdiscover, or write the "
                      "cards' speed under \"nics\"",
                      counted(fabric, unknown, "link"));
}

static void report_missing_cards(const struct ib_fabric *fabric)
{
    struct strings items = {0};
    LIST_EACH (host, &fabric->hosts)
        if (host->is_wanted && host->cards < host->usual_cards)
            LIST_ADD(fabric->arena, &items,
                     text_format(fabric->arena, "%s has %u of %u", host->name, host->cards,
                                 host->usual_cards));
    report(fabric, "missing cards", &items);
}

// In a leaf group, cards of one name share a rail.
static void report_misplaced_cards(const struct ib_fabric *fabric)
{
    struct arena *arena = fabric->arena;
    uint32_t *keys = NEW_ARRAY(arena, uint32_t, fabric->links.count);
    struct map names = {0};
    struct tally leaves = {0};
    struct strings outside = {0}, crossed = {0};
    for (size_t i = 0; i < fabric->links.count; i++) {
        const struct ib_link *link = &fabric->links.items[i];
        const struct ib_host *host = ib_host_of(fabric, link);
        keys[i] = IB_NONE;
        if (!host || !host->is_wanted)
            continue;
        if (fabric->groups[link->ends[0]] != host->group) {
            LIST_ADD(arena, &outside, link_name(fabric, link));
            continue;
        }
        const char *key = text_format(arena, "%u %s %u", host->group, link->card, link->ports[1]);
        keys[i] = map_add(arena, &names, key, strlen(key), (uint32_t)names.count);
        tally_add(arena, &leaves, keys[i], link->ends[0]);
    }
    const struct tally_result *rails = tally_count(arena, &leaves, names.count);
    for (size_t i = 0; i < fabric->links.count; i++) {
        const struct ib_link *link = &fabric->links.items[i];
        const struct tally_result *rail = keys[i] == IB_NONE ? NULL : &rails[keys[i]];
        if (rail && rail->usual != link->ends[0] && 3 * rail->votes > 2 * rail->total)
            LIST_ADD(arena, &crossed,
                     text_format(arena, "%s (not %s)", link_name(fabric, link),
                                 switch_name(fabric, rail->usual)));
    }
    report(fabric, "cards on another rail than their neighbours' cards of that name", &crossed);
    report(fabric, "cards that are not counted, because they lead away from their hosts' leaves",
           &outside);
}

static void report_level(const struct ib_fabric *fabric, const struct ib_level *level)
{
    struct arena *arena = fabric->arena;
    struct strings strays = {0}, tighter = {0};
    LIST_EACH (link, &fabric->links)
        if (ib_joins_switches(link) && ib_tier(fabric, link, 0) != ib_tier(fabric, link, 1) &&
            MAX(ib_tier(fabric, link, 0), ib_tier(fabric, link, 1)) == level->tier &&
            level->domains[link->ends[0]] != level->domains[link->ends[1]])
            LIST_ADD(arena, &strays, link_name(fabric, link));
    report(fabric, "uplinks that lead to another domain's switches", &strays);

    bool *listed = NEW_ARRAY(arena, bool, fabric->switches.count);
    LIST_EACH (host, &fabric->hosts) {
        uint32_t domain = level->domains[host->group];
        if (!host->is_wanted || listed[domain])
            continue;
        listed[domain] = true;
        if (1000 * level->ratios[domain] > 1.1 * level->oversubscription)
            LIST_ADD(arena, &tighter,
                     text_format(arena, "%s is at %s:1", level->names[domain],
                                 units_real(arena, level->ratios[domain], 3)));
    }
    report(fabric,
           text_format(arena,
                       "more oversubscribed than their level's %s:1, so times there will be longer",
                       units_thousandths(arena, level->oversubscription)),
           &tighter);
}

static void report_unnamed_adapters(const struct ib_fabric *fabric)
{
    struct arena *arena = fabric->arena;
    uint32_t *counts = NEW_ARRAY(arena, uint32_t, fabric->switches.count);
    size_t all = 0, local = 0;
    LIST_EACH (link, &fabric->links) {
        if (ib_is_adapter(link) && link->host == IB_NONE) {
            counts[fabric->groups[link->ends[0]]]++;
            all++;
            local += strcasestr(link->description, "localhost") != NULL;
        }
    }
    struct strings items = {0};
    for (uint32_t i = 0; i < fabric->switches.count; i++)
        if (counts[i])
            LIST_ADD(arena, &items,
                     text_format(arena, "%s%s has %u", switch_name(fabric, i),
                                 fabric->rails ? "'s leaf group" : "", counts[i]));
    report(fabric,
           text_format(arena,
                       "%s with no name%s, whose hosts are left out until rdma-ndd runs on them",
                       counted(fabric, all - local, "adapter"),
                       local ? text_format(arena, " and %zu called localhost", local) : ""),
           &items);
}

void ib_report_damage(const struct ib_fabric *fabric)
{
    report_missing_leaves(fabric);
    report_missing_uplinks(fabric, 0);
    LIST_EACH (level, &fabric->levels) {
        if (level->tier != 0 && level->tier != IB_NONE)
            report_missing_uplinks(fabric, level->tier);
        report_level(fabric, level);
    }
    report_chassis(fabric);
    report_speeds(fabric);
    report_missing_cards(fabric);
    report_misplaced_cards(fabric);
    report_unnamed_adapters(fabric);
}
