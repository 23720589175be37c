/* sc_once, and with it the library's own lock. */
#include "models/model.h"

#include <sancommon/once.h>

static sc_once_flag flag;
static unsigned finished_count;

static void initialize(void *context)
{
    (void)context;
    model_pause();
    finished_count++;
}

static void call_once(void)
{
    EXPECT(sc_once(&flag, initialize, NULL) == SC_OK && finished_count == 1);
}

static void call_in_handler(void)
{
    sc_status status = sc_once(&flag, initialize, NULL);
    EXPECT(status == SC_REENTERED || (status == SC_OK && finished_count == 1));
}

/* A child runs the initializer again if it had not returned. */
static void fork_and_call(void)
{
    unsigned most = model_fork() ? 2 : 1;
    EXPECT(sc_once(&flag, initialize, NULL) == SC_OK);
    EXPECT(finished_count >= 1 && finished_count <= most);
}

MODEL_CASE(once_three_threads, .threads = {call_once, call_once, call_once}, .preemptions = 2);
MODEL_CASE(once_in_handler, .threads = {call_once, call_once}, .signal_handler = call_in_handler,
           .preemptions = 2);
MODEL_CASE(once_across_fork, .threads = {fork_and_call, call_once}, .preemptions = 2,
           .splits_plain_stores = true, .naps_end = true);
