/* What is mapped now, checked against the loader's own list. */
#include "modules/modules.h"
#include "support/child.h"
#include "support/failures.h"
#include "unwind/programs/unwind_plugin.h"

#include <sancommon/process.h>

#include <criterion/criterion.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

TestSuite(present, .timeout = 120);

static const struct sci_module *module_at(uintptr_t address)
{
    const struct sci_module *module;
    cr_assert_eq(sci_module_find(address, SCI_GENERATION_NOW, &module), SC_OK);
    return module;
}

static int check_object(struct dl_phdr_info *object, size_t size, void *count)
{
    (void)size;
    for (const ElfW(Phdr) *segment = object->dlpi_phdr;
         segment < object->dlpi_phdr + object->dlpi_phnum; segment++) {
        if (segment->p_type != PT_LOAD)
            continue;
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        const struct sci_module *module = module_at(start);
        cr_assert_eq(module_at(start + segment->p_memsz - 1), module);
        cr_assert_eq(module->bias, object->dlpi_addr);
        cr_assert(module->is_permanent, "%s", module->path);
        cr_assert_eq(sci_span_holds(module->code, start), !!(segment->p_flags & PF_X));
        if (object->dlpi_name[0] == '/')
            cr_assert_str_eq(realpath(module->path, (char[PATH_MAX]){0}),
                             realpath(object->dlpi_name, (char[PATH_MAX]){0}));
    }
    ++*(size_t *)count;
    return 0;
}

Test(present, knows_every_object_that_was_loaded_at_start_as_permanent)
{
    size_t count = 0;
    dl_iterate_phdr(check_object, &count);
    cr_assert_geq(count, getauxval(AT_BASE) ? 3 : 1); /* A static program has no loader. */
}

Test(present, knows_the_program_and_the_vdso)
{
    const struct sci_module *program = module_at((uintptr_t)module_at);
    char path[SCI_PATH_BYTES];
    cr_assert_eq(program->kind, SCI_MODULE_PROGRAM);
    cr_assert_str_eq(program->path, realpath(sci_os_program_file(), path));
    uintptr_t vdso = getauxval(AT_SYSINFO_EHDR);
    cr_assert(!vdso || module_at(vdso)->kind == SCI_MODULE_VDSO);
}

Test(present, reads_a_plugins_build_id)
{
    const struct sci_module *module = module_at((uintptr_t)load_plugin(PLUGIN_PATH("small")).call);
    char text[2 * SCI_MAX_BUILD_ID_BYTES + 1];
    cr_assert_not(module->is_permanent);
    cr_assert_eq(module->build_id_bytes, 20);
    for (size_t i = 0; i < module->build_id_bytes; i++)
        snprintf(text + 2 * i, 3, "%02x", module->build_id[i]);
    assert_contains(run_command("readelf -n %s", module->path).output, text);
}

Test(present, finds_no_module_on_the_stack_or_at_a_bad_address)
{
    const struct sci_module *module;
    uintptr_t addresses[] = {0, 4096, (uintptr_t)&module, UINTPTR_MAX};
    for (size_t i = 0; i < SCI_COUNT(addresses); i++)
        cr_assert_eq(sci_module_find(addresses[i], SCI_GENERATION_NOW, &module), SC_NOT_FOUND);
}

Test(present, reports_a_lack_of_memory_and_recovers)
{
    const struct sci_module *module;
    for (unsigned successes = 0; successes < 2; successes++) {
        size_t mapped_bytes = sc_mapped_bytes();
        fail_once(OS_MAP, successes);
        cr_assert_eq(sci_module_find((uintptr_t)module_at, 0, &module), SC_NO_MEMORY);
        cr_assert(stop_failing(OS_MAP));
        cr_assert_eq(sc_mapped_bytes(), mapped_bytes);
    }
    fail_from(OS_OPEN, 0);
    cr_assert_eq(module_at((uintptr_t)module_at)->path[0], '/');
    stop_failing(OS_OPEN);
}

static _Atomic uintptr_t plugin_address;
static _Atomic bool is_done;

static void *reload_plugins(void *unused)
{
    for (unsigned i = 0; i < 2000; i++) {
        struct plugin plugin =
            load_plugin(i % 2 ? PLUGIN_PATH("small") : PLUGIN_PATH("large_no_id"));
        plugin_address = (uintptr_t)plugin.call;
        dlclose(plugin.handle);
    }
    is_done = true;
    return unused;
}

Test(present, looks_up_safely_while_another_thread_unloads)
{
    pthread_t thread;
    size_t wrong_count = 0;
    cr_assert_eq(pthread_create(&thread, NULL, reload_plugins, NULL), 0);
    while (!is_done) {
        const struct sci_module *module;
        if (sci_module_find(plugin_address, SCI_GENERATION_NOW, &module) == SC_OK)
            wrong_count +=
                strcmp(module->path, module->build_id_bytes ? PLUGIN_PATH("small")
                                                            : PLUGIN_PATH("large_no_id")) != 0;
    }
    pthread_join(thread, NULL);
    cr_assert_eq(wrong_count, 0);
}
