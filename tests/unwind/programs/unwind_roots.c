/* Prints whether three stacks that reach the start of the process are whole. It is built with frame
 * pointers. */
#include <sancommon/unwind.h>

#include <stdio.h>

static sc_depot depot;

static void print_mark(const char *what, sc_stack_id id)
{
    printf("%s: %s\n", what, id && !sc_depot_is_cut(&depot, id) ? "whole" : "cut");
}

/* glibc's loader calls this one, from an entry point that has no table. musl calls none. */
static void run_early(void)
{
    print_mark("constructor", sc_depot_capture(&depot, 0));
}

#ifdef __GLIBC__
__attribute__((section(".preinit_array"), used)) static void (*early)(void) = run_early;
#endif

int main(void)
{
#ifndef __GLIBC__
    run_early();
#endif
    print_mark("main", sc_depot_capture(&depot, 0));
    print_mark("chain", sc_depot_capture_frame_pointers(&depot, 0));
}
