#include "os/output_queue.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

enum { FULL_BYTES = 1 << 20 };

// Each piece is one of these, its bytes and a NUL.
struct output_header {
    size_t stream, length;
};

struct output_queue {
    output_writer *write;
    void *context;
    pthread_t thread;
    bool has_thread;

    pthread_mutex_t lock; // for all below
    pthread_cond_t has_work, has_begun;
    struct text waiting; // the thread swaps it for an empty one, and never allocates
    struct text writing;
    int failures[3];
    bool is_running, is_awaited, is_closed;
};

struct output_queue *output_queue_new(struct arena *arena, output_writer *write, void *context)
{
    struct output_queue *queue = NEW(arena, struct output_queue);
    *queue = (struct output_queue){write,
                                   context,
                                   .lock = PTHREAD_MUTEX_INITIALIZER,
                                   .has_work = PTHREAD_COND_INITIALIZER,
                                   .has_begun = PTHREAD_COND_INITIALIZER,
                                   .waiting.arena = arena,
                                   .writing.arena = arena};
    return queue;
}

// Is called, and returns, with the lock.
static void write_waiting(struct output_queue *queue)
{
    struct text batch = queue->waiting;
    queue->waiting = queue->writing;
    queue->writing = batch;
    if (batch.length >= FULL_BYTES)
        kill(getpid(), SIGCHLD);
    struct output_header header;
    for (size_t at = 0; at < batch.length; at += sizeof header + header.length + 1) {
        memcpy(&header, batch.bytes + at, sizeof header);
        pthread_mutex_unlock(&queue->lock);
        bool written = queue->write(queue->context, (int)header.stream,
                                    batch.bytes + at + sizeof header, header.length);
        int cause = errno;
        pthread_mutex_lock(&queue->lock);
        if (!written && !queue->failures[header.stream]) {
            queue->failures[header.stream] = cause;
            kill(getpid(), SIGCHLD);
        }
    }
    queue->writing.length = 0;
    if (queue->is_awaited)
        kill(getpid(), SIGCHLD);
}

static void *write_until_closed(void *context)
{
    struct output_queue *queue = context;
    pthread_mutex_lock(&queue->lock);
    queue->is_running = true;
    pthread_cond_signal(&queue->has_begun);
    while (!queue->is_closed)
        if (queue->waiting.length)
            write_waiting(queue);
        else
            pthread_cond_wait(&queue->has_work, &queue->lock);
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

// A thread that is starting may hold the allocator's lock, which under a sanitizer would stay
// locked in a child that the caller forked meanwhile.
static void start_thread(struct output_queue *queue)
{
    queue->has_thread = pthread_create(&queue->thread, NULL, write_until_closed, queue) == 0;
    while (queue->has_thread && !queue->is_running)
        pthread_cond_wait(&queue->has_begun, &queue->lock);
}

// The thread starts with the first output, and has the caller's signals blocked.
void output_queue_add(struct output_queue *queue, int stream, const char *bytes, size_t length)
{
    struct output_header header = {stream, length};
    pthread_mutex_lock(&queue->lock);
    text_add(&queue->waiting, (const char *)&header, sizeof header);
    text_add(&queue->waiting, bytes, length);
    text_add(&queue->waiting, "", 1);
    if (!queue->has_thread)
        start_thread(queue);
    if (!queue->has_thread) // at the user's limit on processes
        write_waiting(queue);
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_signal(&queue->has_work);
}

struct output_state output_queue_state(struct output_queue *queue, bool closing)
{
    pthread_mutex_lock(&queue->lock);
    queue->is_awaited = closing;
    struct output_state state = {.is_empty = !queue->waiting.length && !queue->writing.length,
                                 .is_full = queue->waiting.length >= FULL_BYTES};
    memcpy(state.failures, queue->failures, sizeof state.failures);
    pthread_mutex_unlock(&queue->lock);
    return state;
}

static void interrupt_write(int signal)
{
    (void)signal;
}

// The signal restarts a blocked write, which then goes to /dev/null.
static void discard_output(struct output_queue *queue)
{
    int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    dup2(nowhere, STDOUT_FILENO);
    dup2(nowhere, STDERR_FILENO);
    close(nowhere);
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = interrupt_write, .sa_flags = SA_RESTART},
              NULL);
    pthread_kill(queue->thread, SIGPIPE);
}

void output_queue_close(struct output_queue *queue)
{
    if (!queue->has_thread)
        return;
    if (!output_queue_state(queue, false).is_empty)
        discard_output(queue);
    pthread_mutex_lock(&queue->lock);
    queue->is_closed = true;
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_signal(&queue->has_work);
    pthread_join(queue->thread, NULL);
}
