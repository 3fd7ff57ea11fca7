// The copy of dpengine that stands for a command on another box of a pool. It surveys that box,
// keeps the command's place in its queue, leases the GPUs that are chosen there, and writes its
// markers. It opens no store. box_report.h has what it is asked.
#pragma once

#include "workflow/context.h"

// Answers the requests on standard input, on standard error, until no more come. If it `measures`,
// it first answers a PROXY_MEASURE that was not sent.
void proxy_serve(const struct context *context, bool measures);
