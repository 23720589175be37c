/* What is mapped now, checked against the loader's own list. */
#include "modules/modules.h"
#include "process/hooks.h"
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
#include <sys/mman.h>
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

Test(present, knows_the_program)
{
    const struct sci_module *program = module_at((uintptr_t)module_at);
    char path[SCI_PATH_BYTES];
    cr_assert_eq(program->kind, SCI_MODULE_PROGRAM);
    cr_assert_str_eq(program->path, realpath(sci_os_program_file(), path));
}

Test(present, knows_the_vdso)
{
    uintptr_t vdso = getauxval(AT_SYSINFO_EHDR);
    cr_assert_neq(vdso, 0);
    cr_assert_eq(module_at(vdso)->kind, SCI_MODULE_VDSO);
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
    const struct sci_module *wrong = NULL;
    cr_assert_eq(pthread_create(&thread, NULL, reload_plugins, NULL), 0);
    while (!is_done) {
        const struct sci_module *module;
        if (sci_module_find(plugin_address, SCI_GENERATION_NOW, &module) == SC_OK &&
            strcmp(module->path,
                   module->build_id_bytes ? PLUGIN_PATH("small") : PLUGIN_PATH("large_no_id")) != 0)
            wrong = module;
    }
    pthread_join(thread, NULL);
    cr_assert_null(wrong, "\"%s\" has an id of %u bytes", wrong ? wrong->path : "",
                   wrong ? wrong->build_id_bytes : 0);
}

/* musl unloads nothing. */
#ifdef __GLIBC__
/* A reader that is overtaken by a dlclose and a dlopen finds such a name, however often it looks.
 */
Test(present, takes_no_path_from_a_name_that_is_another_plugins_or_was_freed)
{
    static char names[][PATH_MAX] = {PLUGIN_PATH("large_no_id"), "/\x01\x02"};
    for (size_t i = 0; i < SCI_COUNT(names); i++) {
        struct plugin plugin = load_plugin(PLUGIN_PATH("small"));
        struct link_map *entry;
        cr_assert_eq(dlinfo(plugin.handle, RTLD_DI_LINKMAP, &entry), 0);
        char *own_name = entry->l_name;
        entry->l_name = names[i];
        cr_assert_str_eq(module_at((uintptr_t)plugin.call)->path,
                         realpath(own_name, (char[PATH_MAX]){0}));
        entry->l_name = own_name;
        dlclose(plugin.handle);
    }
}

static void unload_another_plugin(void)
{
    dlclose(load_plugin(PLUGIN_PATH("large")).handle);
}

/* Such a reader may also find one plugin's ELF header, and then the rest of another. */
Test(present, gives_no_file_a_build_id_that_is_anothers)
{
    void *function = (void *)load_plugin(PLUGIN_PATH("small")).call;
    size_t page = (size_t)getpagesize();
    Dl_info info;
    cr_assert(dladdr(function, &info) &&
              !mprotect(info.dli_fbase, page, PROT_READ | PROT_WRITE | PROT_EXEC));
    static const char type_and_owner[] = "\3\0\0\0GNU";
    uint8_t *note = memmem(info.dli_fbase, page, type_and_owner, sizeof type_and_owner);
    cr_assert_not_null(note);
    uint8_t *id = note + sizeof type_and_owner;

    const struct sci_module *module;
    ++*id;
    run_before_next(OS_OPEN, unload_another_plugin);
    cr_assert_eq(sci_module_find((uintptr_t)function, SCI_GENERATION_NOW, &module), SC_NOT_FOUND);
    --*id;
    run_before_next(OS_OPEN, unload_another_plugin);
    cr_assert_eq(module_at((uintptr_t)function)->build_id[0], *id);
}
#endif

#define BUILD_PATH(name) BUILD_DIR "/tests/programs/modules_plugin-" name ".so"

Test(present, takes_a_hole_between_segments_for_no_module)
{
    const struct sci_module *module = module_at((uintptr_t)load_plugin(BUILD_PATH("holes")).call);
    const struct sci_segment *last = &module->segments[module->segment_count - 1];
    uintptr_t hole = last[-1].span.end + 0x10000;
    struct sci_module_lookup lookup;
    cr_assert_lt(hole, last->span.start - 0x10000);
    cr_assert_eq(module_at(last->span.start), module);
    sci_module_look_up(hole, &lookup);
    cr_assert(!lookup.module && lookup.flags == 0);
    cr_assert_eq(sci_module_find(hole, SCI_GENERATION_NOW, &module), SC_NOT_FOUND);
}

struct module_list {
    size_t count;
    const struct sci_module *modules[64];
};

static bool add_module(const struct sci_module *module, void *context)
{
    struct module_list *list = context;
    list->modules[list->count++] = module;
    return list->count < SCI_COUNT(list->modules);
}

/* Takes each object off the list as it finds it there, with all of its segments. */
static int take_object_off(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    struct module_list *list = context;
    size_t index = 0, matched = 0;
    while (index < list->count && list->modules[index]->bias != object->dlpi_addr)
        index++;
    cr_assert_lt(index, list->count, "%s is missing", object->dlpi_name);
    const struct sci_module *module = list->modules[index];
    for (const ElfW(Phdr) *header = object->dlpi_phdr;
         header < object->dlpi_phdr + object->dlpi_phnum; header++) {
        if (header->p_type != PT_LOAD)
            continue;
        const struct sci_segment *segment = &module->segments[matched++];
        cr_assert_eq(segment->span.start, object->dlpi_addr + header->p_vaddr);
        cr_assert_eq(segment->span.end - segment->span.start, header->p_memsz);
        cr_assert_eq(segment->flags, header->p_flags);
    }
    cr_assert_eq(matched, module->segment_count);
    list->modules[index] = list->modules[--list->count];
    return 0;
}

static void assert_visits_what_the_loader_lists(void)
{
    struct module_list list = {0};
    cr_assert_eq(sci_modules_visit(add_module, &list), SC_OK);
    dl_iterate_phdr(take_object_off, &list);
    /* Static musl does not list the vdso. */
    cr_assert(list.count == 0 || (list.count == 1 && list.modules[0]->kind == SCI_MODULE_VDSO));
}

Test(present, visits_each_module_that_was_loaded_at_start)
{
    assert_visits_what_the_loader_lists();
}

Test(present, visits_plugins_that_no_stack_has_met_and_none_that_has_gone)
{
    load_plugin(PLUGIN_PATH("small_no_id"));
    load_plugin(BUILD_PATH("prelinked"));
    struct plugin passing = load_plugin(PLUGIN_PATH("large"));
    assert_visits_what_the_loader_lists();
    dlclose(passing.handle);
    assert_visits_what_the_loader_lists();
}

static void *visit_modules(void *list)
{
    return sci_modules_visit(add_module, list) == SC_OK ? list : NULL;
}

static int visit_from_another_thread(struct dl_phdr_info *object, size_t size, void *list)
{
    (void)object, (void)size;
    pthread_t thread;
    void *result;
    cr_assert(pthread_create(&thread, NULL, visit_modules, list) == 0 &&
              pthread_join(thread, &result) == 0 && result == list);
    return 1;
}

Test(present, visits_modules_while_another_thread_holds_the_loaders_lock)
{
    struct module_list list = {0};
    load_plugin(PLUGIN_PATH("small"));
    dl_iterate_phdr(visit_from_another_thread, &list);
    cr_assert_str_eq(list.modules[list.count - 1]->path, PLUGIN_PATH("small"));
}

#ifdef __GLIBC__
Test(present, follows_plugins_in_another_namespace)
{
    static const char *const paths[] = {PLUGIN_PATH("small"), PLUGIN_PATH("large")};
    for (size_t i = 0; i < 4; i++) {
        struct module_list list = {0};
        void *handle = dlmopen(LM_ID_NEWLM, paths[i % 2], RTLD_NOW);
        cr_assert_not_null(handle);
        cr_assert_eq(sci_modules_visit(add_module, &list), SC_OK);
        const struct sci_module *module =
            module_at((uintptr_t)dlsym(handle, "call_through_plugin"));
        cr_assert_str_eq(module->path, paths[i % 2]);
        size_t visits = 0;
        for (size_t index = 0; index < list.count; index++)
            visits += list.modules[index] == module;
        cr_assert_eq(visits, 1);
        dlclose(handle);
    }
}
#endif

Test(present, leaves_nothing_mapped_when_the_library_is_unloaded)
{
    struct sci_eh_frame frames;
    struct sci_eh_fde fde;
    uintptr_t function = (uintptr_t)load_plugin(BUILD_PATH("debug_frame")).call;
    size_t mapped_bytes = sc_mapped_bytes();
    cr_assert(sci_module_find_debug_fde(module_at(function), function, &frames, &fde));
    sci_hook_table[SCI_HOOKS_MODULES]->unload();
    cr_assert_eq(sc_mapped_bytes(), mapped_bytes);
}

static void look_up_program_without_proc(void)
{
    if (chroot(SOURCE_DIR "/docs") != 0) /* Only root may. */
        _exit(2);
    _exit(strcmp(module_at((uintptr_t)module_at)->path, (const char *)getauxval(AT_EXECFN)) != 0);
}

Test(present, names_the_program_as_it_was_started_if_there_is_no_proc)
{
    struct outcome child = run_in_child(look_up_program_without_proc);
    bool cannot_hide_proc = child.exit_code == 2;
    cr_assert(succeeded(child) || cannot_hide_proc, "signal %d, status %d", child.signal,
              child.exit_code);
}
