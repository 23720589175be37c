/* The mutex's sleep and wake protocol (src/mutex/queue.c), on a CPU with store buffers.
 *
 * A writer's release is the protocol's only plain store. It waits in that thread's buffer until the
 * memory process or the thread's next atomic operation drains it. Assertions check exclusion. A lost
 * wake-up shows as an invalid end state. So that time limits cannot hide one, a nap may time out
 * only if a store was buffered when its waiter last tried the mutex.
 *
 *   spin -run mutex.pml      must print "errors: 0"
 *
 * Each of these plants a bug that must be found:
 *   -DNO_TIME_LIMIT    the first waiter sleeps for ever
 *   -DNO_RETRY         it does not try again after asking to be woken
 *   -DNO_HANDOVER      a waiter that leaves does not ask on behalf of the next
 *   -DNO_READER_CHAIN  a reader that leaves does not wake the next reader
 *   -DREAD_UNDER_WRITE a reader does not look for a writer */

#define THREADS 3
#define WRITER 1
#define READER 2

byte holders;
bool reserved, request;
bool buffered[THREADS];

bool queue_locked;
byte queue[THREADS], queue_length;
bool shared[THREADS], woken[THREADS];

byte writing, reading;

#define ANY_BUFFERED (buffered[0] || buffered[1] || buffered[2])
#define IS_FIRST (queue_length > 0 && queue[0] == self)
#ifdef READ_UNDER_WRITE
#define IS_OPEN (holders == 0 || shared[self])
#else
#define IS_OPEN (holders == 0 || (shared[self] && holders != WRITER))
#endif

inline drain(owner)
{
    if
    :: buffered[owner] -> holders = 0; buffered[owner] = false
    :: else
    fi
}

inline take()
{
    d_step {
        drain(self);
        taken = IS_OPEN;
        holders = holders + (taken -> (shared[self] -> READER : WRITER) : 0);
        may_time_out = !taken && ANY_BUFFERED
    }
}

inline lock_queue()
{
    d_step { !queue_locked; drain(self); queue_locked = true }
}

inline leave_queue()
{
    d_step { request = false; queue[0] = queue[1]; queue[1] = queue[2]; queue[2] = 0; queue_length-- };
    reserved = queue_length > 0 && shared[self] && !shared[queue[0]];
    if
    :: queue_length == 0
    :: queue_length > 0 && shared[self] && shared[queue[0]] ->
#ifndef NO_READER_CHAIN
        woken[queue[0]] = true;
#endif
        skip
    :: else ->
#ifndef NO_HANDOVER
        request = true;
#endif
        skip
    fi;
    queue_locked = false
}

inline wait_for_mutex()
{
    lock_queue();
    d_step { queue[queue_length] = self; queue_length++ };
    do
    :: if
       :: IS_FIRST ->
           request = true;
#ifndef NO_RETRY
           take();
#endif
           if
           :: taken -> break
           :: !taken -> reserved = true /* It has lost too often... */
           :: !taken                    /* ...or not yet. */
           fi
       :: else -> may_time_out = false
       fi;
       woken[self] = false;
       queue_locked = false;
       if
       :: woken[self] -> take()
#ifndef NO_TIME_LIMIT
       :: may_time_out && !ANY_BUFFERED
#endif
       fi;
       lock_queue();
       if
       :: taken -> break
       :: else
       fi
    od;
    assert(IS_FIRST);
    leave_queue()
}

inline release()
{
    if
    :: shared[self] -> d_step { holders = holders - READER; taken = holders != 0 }
    :: else -> d_step { buffered[self] = true; taken = false }
    fi;
    if
    :: !taken && request ->
        lock_queue();
        if
        :: request -> request = false; woken[queue[0]] = true
        :: else
        fi;
        queue_locked = false
    :: else
    fi;
    taken = false
}

/* Thread 0 locks twice, so that it can barge past a waiter that it woke. */
active [THREADS] proctype thread()
{
    byte self = _pid, rounds = (_pid == 0 -> 2 : 1);
    bool taken, may_time_out;
    do
    :: rounds > 0 ->
        if
        :: shared[self] = true
        :: shared[self] = false
        fi;
        if
        :: !reserved -> take()
        :: else
        fi;
        if
        :: !taken -> wait_for_mutex()
        :: else
        fi;
        if
        :: shared[self] -> reading++; assert(writing == 0); reading--
        :: else -> writing++; assert(writing == 1 && reading == 0); writing--
        fi;
        release();
        rounds--
    :: else -> break
    od
}

active proctype memory()
{
end:
    do
    :: d_step { buffered[0]; drain(0) }
    :: d_step { buffered[1]; drain(1) }
    :: d_step { buffered[2]; drain(2) }
    od
}
