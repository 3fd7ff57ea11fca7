#include "tests/support/standin.h"

void standin_present(struct scratch *scratch, const char *description)
{
    scratch_write(scratch, "standin.log", "");
    scratch_setenv(scratch, "STANDIN_MACHINE", scratch_write(scratch, "standin", description));
    scratch_setenv(scratch, "LD_LIBRARY_PATH", build_path(scratch, "tests/standin"));
}

const char *standin_uuid(struct scratch *scratch, int gpu)
{
    return text_format(scratch->arena, "GPU-%02xaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaa00", gpu);
}

const char *standin_calls(struct scratch *scratch)
{
    return scratch_read(scratch, "standin.log");
}
