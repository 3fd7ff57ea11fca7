#include <stdio.h>
#include <unistd.h>

#include "base/error.h"

// The store treats this like any other sudden end: an open transaction is rolled back.
_Noreturn void out_of_memory(void)
{
    fputs("error: out of memory\n", stderr);
    _exit(STATUS_SYSTEM);
}
