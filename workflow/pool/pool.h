// Several boxes that are used as one. A command logs in to each at most once, and starts a proxy
// there, which it can ask again and again.
//
//     struct pool *pool = pool_open(context, cluster, error);
//     pool_survey(pool);
//     LIST_EACH (box, pool_boxes(pool)) ... box->survey, or else box->why_silent
//     pool_close(pool);
#pragma once

#include "workflow/pool/box_report.h"

struct box {
    const char *name; // as the cluster spells it
    bool is_this_machine;
    // From its latest report, and valid until the next call below. NULL if it has given none.
    const struct survey *survey;
    const struct box_report *report;
    const char *why_silent;  // set if it has failed to answer, to follow "lab2 did not answer: "
    enum proxy_verb request; // the last that it was sent in this login; 0 if none
    bool has_news;           // since pool_forget_news, it has reported a change or come back
};

struct boxes {
    LIST_FIELDS(struct box);
};

struct pool;

// A store, and a pool that it has holds on.
struct pool_store {
    const struct context *context;
    struct store *store;
    struct pool *pool;
    const struct cluster *cluster; // the pool's
};

bool cluster_is_pool(const struct cluster *cluster);
// A pool that is more than this machine.
bool cluster_has_other_boxes(const struct cluster *cluster);
// A copy whose local host is that box, for what its leases and markers say of "this machine".
const struct cluster *cluster_seen_from(struct arena *arena, const struct cluster *cluster,
                                        uint32_t host);

// Logs in nowhere yet. Fails only on a bad setting.
struct pool *pool_open(const struct context *context, const struct cluster *cluster,
                       struct error *error);
// Ends every login, and with it what the proxy had leased. Asking a box again logs in again.
void pool_close(struct pool *pool);
// In the cluster's order.
const struct boxes *pool_boxes(const struct pool *pool);

// Surveys every box at once, this machine included, and returns when all have answered or a few
// seconds have passed.
void pool_survey(struct pool *pool);
// The same with survey_take_again. Later calls use the same logins, and do not wait for a box that
// was silent: it is tried again in the background, and has a survey again once it answers.
void pool_survey_again(struct pool *pool);

// The same in steps, for other boxes than this machine. Asking does not wait. A box that is silent
// is not sent the request, unless it is time to try it again.
void pool_ask(struct pool *pool, uint32_t host, enum proxy_verb verb, const char *text);
// Whether its report is due, and is still worth waiting for.
bool pool_is_answering(const struct pool *pool, uint32_t host);
// The same, and its proxy has not even begun.
bool pool_is_logging_in(const struct pool *pool, uint32_t host);
// Returns when a box has answered or fallen silent. False if none is answering, or once
// clock_seconds() has passed `deadline`.
bool pool_await_any(struct pool *pool, double deadline);
// NULL if the box is silent.
const struct box_report *pool_await(struct pool *pool, uint32_t host);

// For a caller that sleeps. When the descriptor is readable, pool_serve takes what has come. It is
// also readable at the clock_seconds() given here, which may be INFINITY.
int pool_descriptor(struct pool *pool, double wake_at);
void pool_serve(struct pool *pool);
void pool_forget_news(struct pool *pool);
// When a silent box may be tried again; INFINITY for any other.
double pool_retry_time(const struct pool *pool, uint32_t host);
