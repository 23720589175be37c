/* Generates a function, calls through it, and prints the stack. It prints that stack again once the
 * code is gone, with the same names. To stop in the generated function:
 *
 *     gdb -ex 'set breakpoint pending on' -ex 'break generated_call_back' -ex run -ex bt jit
 */
#include "machine_code.h"

#include <sancommon/jit.h>
#include <sancommon/report.h>
#include <sancommon/unwind.h>

#include <err.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef void generated_function(void (*callback)(void));

static sc_depot depot;
static sc_stack_id stack;

static void require(sc_status status, const char *action)
{
    if (status != SC_OK)
        errx(1, "cannot %s: %s", action, sc_status_text(status));
}

static void *generate(void)
{
    char *code =
        mmap(NULL, sizeof machine_code, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (code == MAP_FAILED)
        err(1, "mmap");
    memcpy(code, machine_code, sizeof machine_code);
    if (mprotect(code, sizeof machine_code, PROT_READ | PROT_EXEC) != 0)
        err(1, "mprotect");
    __builtin___clear_cache(code, code + sizeof machine_code);

    /* The record keeps copies, so all of this may live on the stack. */
    struct unwind_data unwind_data = unwind_data_for(code);
    sc_jit_line lines[] = {{.offset = 0, .line = 1, .column = 1, .file = "greeting.script"},
                           {.offset = CALL_OFFSET, .line = 2, .column = 5},
                           {.offset = EPILOGUE_OFFSET, .line = 3, .column = 1}};
    sc_jit_code description = {.start = code,
                               .size_bytes = sizeof machine_code,
                               .name = "generated_call_back",
                               .lines = lines,
                               .line_count = sizeof lines / sizeof *lines,
                               .eh_frame = &unwind_data,
                               .eh_frame_bytes = sizeof unwind_data};
    require(sc_jit_announce(&description), "announce the code");
    require(sc_jit_publish(code), "publish the code");
    return code;
}

static void print_stack(const char *heading)
{
    sc_writer out = sc_writer_to_fd(STDOUT_FILENO);
    require(sc_printf(&out, "%s\n", heading), "print");
    require(sc_print_stack(&out, &depot, stack), "print");
}

static void take_stack(void)
{
    stack = sc_depot_capture(&depot, 0);
    print_stack("Called from generated code:");
}

int main(void)
{
    void *code = generate();
    generated_function *function = (generated_function *)(uintptr_t)code;
    function(take_stack);

    require(sc_jit_withdraw(code), "withdraw the code");
    munmap(code, sizeof machine_code);
    print_stack("The same stack, after the code is gone:");
    return 0;
}
