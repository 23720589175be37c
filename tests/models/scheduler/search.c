/* Lists a case's runs depth first, or replays one.
 *
 *     explore                  names the cases
 *     explore CASE [+N]        tries every schedule, with N more preemptions than the case asks for
 *     explore CASE SCHEDULE    prints each step of one run
 *
 * A schedule lists the choices that were not the first option, as POINT:OPTION, and ends in a dot.
 */
#include "models/scheduler/scheduler.h"

#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_CHOICES = 20000, STATE_BITS = 22, EXIT_USAGE = 2 };

extern const struct model_case *const first_case[] __asm__("__start_model_cases");
extern const struct model_case *const cases_end[] __asm__("__stop_model_cases");

const struct model_case *current_case;
bool is_replaying;

static const char *program;
static struct {
    uint8_t picked, count;
} choices[MAX_CHOICES];
/* The run makes the first `fixed_count` choices as listed. All later entries are 0. */
static size_t choice_count, fixed_count;

/* A cache: a state that it forgets is only explored again. The low byte is the preemptions left. */
static uint64_t explored[1 << STATE_BITS];

unsigned choose(unsigned count)
{
    if (choice_count == MAX_CHOICES)
        model_fail("no progress in %d steps", MAX_CHOICES);
    if (choices[choice_count].picked >= count) {
        fprintf(stderr, "the schedule does not fit this program at point %zu\n", choice_count);
        exit(EXIT_USAGE);
    }
    choices[choice_count].count = (uint8_t)count;
    return choices[choice_count++].picked;
}

bool was_explored(uint64_t state, unsigned preemptions_left)
{
    if (is_replaying || choice_count < fixed_count)
        return false;
    uint64_t *entry = &explored[state >> (64 - STATE_BITS)];
    if (*entry >> 8 == state >> 8 && (uint8_t)*entry >= preemptions_left)
        return true;
    *entry = state >> 8 << 8 | preemptions_left;
    return false;
}

void trace(const char *format, ...)
{
    if (!is_replaying)
        return;
    va_list arguments;
    va_start(arguments, format);
    printf("%5zu  thread %u  ", choice_count, model_thread_index());
    vprintf(format, arguments);
    putchar('\n');
    va_end(arguments);
}

void model_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    printf("FAILED %s: ", current_case->name);
    vprintf(format, arguments);
    va_end(arguments);
    printf("\nreplay: %s %s ", program, current_case->name);
    for (size_t point = 0; point < choice_count; point++)
        if (choices[point].picked)
            printf("%zu:%u,", point, choices[point].picked);
    puts(".");
    exit(EXIT_FAILURE);
}

static void fail_on_fault(int number)
{
    model_fail("crashed with signal %d", number);
}

/* Moves on the last choice that has an option left. Returns false if none has. */
static bool advance_choices(void)
{
    for (fixed_count = choice_count; fixed_count > 0; fixed_count--) {
        if (++choices[fixed_count - 1].picked < choices[fixed_count - 1].count)
            break;
        choices[fixed_count - 1].picked = 0;
    }
    choice_count = 0;
    return fixed_count > 0;
}

static void explore(unsigned preemptions)
{
    size_t run_count = 0;
    do {
        run_once(preemptions);
        run_count++;
    } while (advance_choices());
    printf("%-44s %u preemptions %10zu runs\n", current_case->name, preemptions, run_count);
}

static void replay(char *schedule)
{
    while (*schedule != '.') {
        unsigned long point = strtoul(schedule, &schedule, 10);
        bool is_valid = point < MAX_CHOICES && *schedule++ == ':';
        if (is_valid)
            choices[point].picked = (uint8_t)strtoul(schedule, &schedule, 10);
        if (!is_valid || *schedule++ != ',') {
            fputs("a schedule looks like 12:1,40:2,.\n", stderr);
            exit(EXIT_USAGE);
        }
    }
    is_replaying = true;
    run_once(UINT_MAX);
}

int main(int argument_count, char **arguments)
{
    program = arguments[0];
    for (const struct model_case *const *each = first_case; each < cases_end; each++) {
        if (argument_count == 1)
            puts((*each)->name);
        else if (strcmp(arguments[1], (*each)->name) == 0)
            current_case = *each;
    }
    if (argument_count == 1)
        return EXIT_SUCCESS;
    if (!current_case) {
        fprintf(stderr, "there is no case named %s\n", arguments[1]);
        return EXIT_USAGE;
    }
    signal(SIGSEGV, fail_on_fault);
    if (current_case->prepare)
        current_case->prepare();
    save_process();
    if (argument_count > 2 && arguments[2][0] != '+')
        replay(arguments[2]);
    else
        explore(current_case->preemptions +
                (argument_count > 2 ? (unsigned)strtoul(arguments[2], NULL, 10) : 0));
    return EXIT_SUCCESS;
}
