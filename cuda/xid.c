#include "cuda/xid.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/units.h"
#include "os/clock.h"

enum { REMEMBERED_SECONDS = 24 * 3600, LONGEST_RECORD = 8192 };

const char *xid_describe(struct arena *arena, uint64_t xid)
{
    static const struct {
        uint64_t xid;
        const char *meaning;
    } faults[] = {
        {48, "a double-bit ECC error"},
        {62, "its microcontroller halted"},
        {64, "a bad row of memory could not be replaced"},
        {74, "an NVLink error"},
        {79, "it fell off the bus"},
        {95, "an uncontained memory error"},
        {110, "a security fault"},
        {119, "its system processor did not answer"},
        {120, "its system processor failed"},
        {136, "a link could not be trained"},
        {140, "an unrecovered ECC error"},
        {143, "it could not be initialised"},
        {155, "an NVLink went down"},
        {156, "part of it was retired"},
        {158, "a fatal timeout"},
    };
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        if (faults[i].xid == xid)
            return text_format(arena, "Xid %" PRIu64 " (%s)", xid, faults[i].meaning);
    return NULL;
}

// A record is "4,1802,5123456789,-;NVRM: Xid (PCI:0000:3b:00): 79, pid=...", whose third number is
// in microseconds since the machine started.
static void read_record(struct arena *arena, const char *record, const char *const *addresses,
                        size_t count, struct finding *warnings)
{
    static const char start[] = ";NVRM: Xid (PCI:";
    const char *text = strchr(record, ';'), *time = strchr(record, ',');
    if (!text || strncmp(text, start, strlen(start)) != 0 || !time ||
        !(time = strchr(time + 1, ',')))
        return;
    const char *address = text + strlen(start), *number = strstr(address, "): ");
    int64_t age = (int64_t)(clock_seconds() - strtod(time + 1, NULL) / 1e6);
    const char *xid = number ? xid_describe(arena, strtoull(number + 3, NULL, 10)) : NULL;
    for (size_t i = 0; i < count && xid && age < REMEMBERED_SECONDS; i++)
        if (addresses[i] && strncasecmp(address, addresses[i], strcspn(addresses[i], ".")) == 0)
            warnings[i] =
                (struct finding){TEST_XID, "warning",
                                 .detail = text_format(arena, "the kernel logged %s %s ago", xid,
                                                       units_duration(arena, MAX(age, 1)))};
}

void xid_read_log(struct arena *arena, const char *root, const char *const *addresses, size_t count,
                  struct finding *warnings)
{
    int file = open(text_format(arena, "%s/dev/kmsg", root), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    FILE *log = file < 0 ? NULL : fdopen(file, "r");
    if (!log)
        return;
    // The device refuses a read that has no room for a whole record.
    char buffer[LONGEST_RECORD], record[LONGEST_RECORD];
    setvbuf(log, buffer, _IOFBF, sizeof buffer);
    while (fgets(record, sizeof record, log))
        read_record(arena, record, addresses, count, warnings);
    fclose(log);
}
