/* Plugins that are unloaded, and others that then take their addresses. */
#include "modules/records.h"
#include "stackdepot/depot.h"
#include "support/failures.h"
#include "unwind/programs/unwind_plugin.h"

#include <sancommon/process.h>
#include <sancommon/symbolize.h>
#include <sancommon/unwind.h>

#include <criterion/criterion.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <ucontext.h>
#include <unistd.h>

TestSuite(plugins, .timeout = 120);

static sc_depot depot;

static uintptr_t capture_caller(uintptr_t return_address)
{
    sc_stack_id id = sc_depot_capture(&depot, 1);
    uintptr_t pcs[2];
    return sc_depot_get(&depot, id, pcs, 2) > 2 && pcs[1] == return_address ? id : SC_STACK_NONE;
}

static __attribute__((noinline)) uintptr_t capture_by_frame_pointers(uintptr_t return_address)
{
    volatile uintptr_t id = sc_depot_capture_frame_pointers(&depot, 1);
    __asm__ volatile("" : : "r"(__builtin_frame_address(0)), "r"(return_address));
    return id;
}

static __attribute__((noinline)) sc_stack_id run_in(const char *path, plugin_callback *callback)
{
    struct plugin plugin = load_plugin(path);
    sc_stack_id id = (sc_stack_id)plugin.call(callback);
    dlclose(plugin.handle);
    cr_assert_neq(id, SC_STACK_NONE, "a wrong stack in %s", path);
    return id;
}

static sc_stack_id capture_in(const char *path)
{
    return run_in(path, capture_caller);
}

static uintptr_t first_pc(sc_stack_id id)
{
    uintptr_t pc = 0;
    sc_depot_get(&depot, id, &pc, 1);
    return pc;
}

static const struct sci_module *first_module(sc_stack_id id)
{
    const struct sci_module *module;
    cr_assert_eq(sci_module_find(first_pc(id), sc_depot_generation(&depot, id), &module), SC_OK);
    return module;
}

/* The library's own tables are mapped first, so that none takes the place of a plugin. */
static void warm_up(void)
{
    capture_in(PLUGIN_PATH("small"));
}

static void assert_told_apart(const char *first, const char *second)
{
    enum { ROUNDS = 200 };
    const char *paths[] = {first, second};
    sc_stack_id ids[ROUNDS];
    unsigned takeovers = 0;
    warm_up();
    for (unsigned i = 0; i < ROUNDS; i++) {
        ids[i] = capture_in(paths[i % 2]);
        takeovers += i > 0 && first_pc(ids[i]) == first_pc(ids[i - 1]);
    }
    cr_assert_gt(takeovers, ROUNDS / 2);
    for (unsigned i = 0; i < ROUNDS; i++)
        cr_assert_str_eq(first_module(ids[i])->path, paths[i % 2]);
}

Test(plugins, tells_apart_two_frame_layouts_at_one_address)
{
    assert_told_apart(PLUGIN_PATH("small"), PLUGIN_PATH("large"));
}

Test(plugins, tells_them_apart_with_no_build_ids)
{
    assert_told_apart(PLUGIN_PATH("small_no_id"), PLUGIN_PATH("large_no_id"));
}

/* Captures at each level, so that the thread remembers more frames than a capture keeps. */
static __attribute__((noinline)) void capture_down_to(unsigned depth)
{
    sc_stack_id id = sc_depot_capture(&depot, 0);
    if (!sc_depot_is_cut(&depot, id))
        cr_assert_neq(sc_depot_generation(&depot, id), 0);
    if (depth > 0)
        capture_down_to(depth - 1);
    else
        cr_assert(sc_depot_is_cut(&depot, id) && sc_depot_generation(&depot, id) == 0);
    __asm__ volatile("");
}

static uintptr_t capture_past_the_cut(uintptr_t return_address)
{
    capture_down_to(SC_CAPTURE_MAX_FRAMES + 10);
    return return_address | 1;
}

Test(plugins, gives_no_generation_to_a_stack_that_is_cut_inside_the_plugin_frame)
{
    run_in(PLUGIN_PATH("small"), capture_past_the_cut);
}

static char folder[] = "/tmp/sancommon-plugins-XXXXXX";

/* Replaces the file, as a linker does. */
static void copy_plugin(const char *from, const char *to)
{
    unlink(to);
    int source = open(from, O_RDONLY), target = open(to, O_WRONLY | O_CREAT, 0700);
    cr_assert_gt(sendfile(target, source, NULL, 1 << 30), 0);
    close(source);
    close(target);
}

static void enter_new_folder(void)
{
    cr_assert(mkdtemp(folder) && chdir(folder) == 0);
}

static void remove_folder_with(const char *file)
{
    cr_assert(unlink(file) == 0 && rmdir(folder) == 0);
}

Test(plugins, tells_apart_two_copies_of_one_build)
{
    char path[64];
    enter_new_folder();
    snprintf(path, sizeof path, "%s/copy.so", folder);
    copy_plugin(PLUGIN_PATH("small"), path);
    assert_told_apart(PLUGIN_PATH("small"), path);
    remove_folder_with(path);
}

/* Makes a copy in the folder, whose path has `length` characters and ends in `last`. */
static void copy_to_path_of_length(char *path, size_t length, char last)
{
    memset(path, 'a', length);
    memcpy(path, folder, sizeof folder - 1);
    path[sizeof folder - 1] = '/';
    path[length - 1] = last;
    path[length] = '\0';
    copy_plugin(PLUGIN_PATH("small"), path);
}

/* Names are read in pieces, so the difference falls on both sides of an edge of one. */
Test(plugins, tells_apart_copies_whose_paths_differ_only_at_the_end)
{
    enter_new_folder();
    for (size_t length = 126; length <= 130; length++) {
        char path[160], sibling[160], longer[160];
        copy_to_path_of_length(path, length, 'a');
        copy_to_path_of_length(sibling, length, 'b');
        copy_to_path_of_length(longer, length + 1, 'c');
        assert_told_apart(path, sibling);
        assert_told_apart(path, longer);
        cr_assert(unlink(path) == 0 && unlink(sibling) == 0 && unlink(longer) == 0);
    }
    cr_assert_eq(rmdir(folder), 0);
}

static bool is_file_of(const struct sci_module *module)
{
    sci_fd fd;
    struct sci_file_info info;
    cr_assert(sci_os_open(module->path, &fd) == SC_OK && sci_os_file_info(fd, &info) == SC_OK);
    sci_os_close(fd);
    return sci_module_is_file(module, &info);
}

Test(plugins, notices_a_rebuilt_plugin_and_makes_an_odd_relative_path_absolute)
{
    const char *path = "./odd name\n.so";
    enter_new_folder();
    warm_up();
    copy_plugin(PLUGIN_PATH("small_no_id"), path);
    const struct sci_module *old = first_module(capture_in(path));
    cr_assert(old->path[0] == '/' && strstr(old->path, path + 1), "%s", old->path);
    cr_assert(is_file_of(old));
    cr_assert_eq(rename(path, "kept"), 0); /* So that its inode is not used again. */
    copy_plugin(PLUGIN_PATH("large_no_id"), path);
    cr_assert(is_file_of(first_module(capture_in(path))));
    cr_assert_not(is_file_of(old));
    unlink("kept");
    remove_folder_with(path);
}

static uintptr_t capture_after_a_lack_of_descriptors(uintptr_t unused)
{
    (void)unused;
    struct rlimit limit;
    cr_assert_eq(getrlimit(RLIMIT_NOFILE, &limit), 0);
    cr_assert_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}), 0);
    sc_depot_capture(&depot, 1);
    size_t mapped_bytes = sc_mapped_bytes();
    uintptr_t pcs[2];
    for (unsigned i = 0; i < 1000; i++)
        sc_unwind(pcs, 2);
    bool is_level = sc_mapped_bytes() == mapped_bytes;
    cr_assert_eq(setrlimit(RLIMIT_NOFILE, &limit), 0);
    cr_assert(is_level);
    return sc_depot_capture(&depot, 1);
}

Test(plugins, finds_the_file_of_a_plugin_that_was_first_met_with_no_descriptor_free)
{
    warm_up();
    cr_assert(is_file_of(
        first_module(run_in(PLUGIN_PATH("small_no_id"), capture_after_a_lack_of_descriptors))));
}

Test(plugins, records_the_plugin_of_a_frame_pointer_stack)
{
    warm_up();
    sc_stack_id small = run_in(PLUGIN_PATH("small"), capture_by_frame_pointers);
    sc_stack_id large = run_in(PLUGIN_PATH("large"), capture_by_frame_pointers);
    cr_assert_str_eq(first_module(small)->path, PLUGIN_PATH("small"));
    cr_assert_str_eq(first_module(large)->path, PLUGIN_PATH("large"));
}

Test(plugins, keeps_memory_level_over_ten_thousand_reloads)
{
    size_t early_bytes = 0, early_stacks = 0;
    for (volatile unsigned i = 0; i < 10000; i++) {
        capture_in(PLUGIN_PATH("small"));
        if (i == 10) {
            early_bytes = sc_mapped_bytes();
            early_stacks = sc_depot_get_stats(&depot).stack_count;
        }
    }
    cr_assert_eq(sc_mapped_bytes(), early_bytes);
    cr_assert_eq(sc_depot_get_stats(&depot).stack_count, early_stacks);
}

Test(plugins, finds_nothing_now_where_a_plugin_was)
{
    const struct sci_module *module;
    sc_stack_id id = capture_in(PLUGIN_PATH("small"));
    cr_assert_eq(sci_module_find(first_pc(id), SCI_GENERATION_NOW, &module), SC_NOT_FOUND);
    cr_assert_eq(sci_module_find(first_pc(id), SCI_GENERATION_START, &module), SC_NOT_FOUND);
    cr_assert_eq(sci_module_find(first_pc(id), SCI_GENERATION_LOST, &module), SC_TRUNCATED);
}

Test(plugins, does_not_name_a_plugin_for_generated_code_at_its_address)
{
    sc_stack_id old = capture_in(PLUGIN_PATH("small"));
    void *page = (void *)(first_pc(old) & -(uintptr_t)getpagesize());
    cr_assert_eq(mmap(page, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), page);
    ucontext_t context = {0};
    for (size_t i = 0; i < sizeof context / sizeof(uintptr_t); i++)
        memcpy((uintptr_t *)&context + i, &(uintptr_t){first_pc(old)}, sizeof(uintptr_t));
    sc_stack_id fresh = sc_depot_capture_context(&depot, &context);

    const struct sci_module *module;
    cr_assert_eq(first_pc(fresh), first_pc(old));
    cr_assert_eq(sci_module_find(first_pc(old), sc_depot_generation(&depot, fresh), &module),
                 SC_NOT_FOUND);
    cr_assert_str_eq(first_module(old)->path, PLUGIN_PATH("small"));
}

Test(plugins, says_when_history_was_dropped_and_keeps_the_rest)
{
    sc_stack_id kept = capture_in(PLUGIN_PATH("small"));
    sc_stack_id dropped = capture_in(PLUGIN_PATH("large"));
    while (sci_take_record_memory(1024, SCI_RECORD_LIMIT_BYTES * 3 / 4))
        continue;
    sci_modules_displace(first_module(dropped)->span);

    const struct sci_module *module;
    cr_assert_eq(sci_module_find(first_pc(dropped), sc_depot_generation(&depot, dropped), &module),
                 SC_TRUNCATED);
    cr_assert_str_eq(first_module(kept)->path, PLUGIN_PATH("small"));
    cr_assert_str_eq(first_module(capture_in(PLUGIN_PATH("large")))->path, PLUGIN_PATH("large"));
}

Test(plugins, still_unwinds_a_plugin_that_it_has_no_room_to_record)
{
    while (sci_take_record_memory(8, SCI_RECORD_LIMIT_BYTES))
        continue;
    cr_assert_eq(sc_depot_generation(&depot, capture_in(PLUGIN_PATH("small"))),
                 SCI_GENERATION_LOST);
}

#define BUILD_PATH(name) BUILD_DIR "/tests/programs/modules_plugin-" name ".so"

/* Returns the function of a stack's first frame. The text lasts until the next call. */
static const char *first_function(sc_stack_id id)
{
    static sc_place place;
    sc_symbolize(&place, first_pc(id), SC_RETURN_ADDRESS, sc_depot_generation(&depot, id));
    return place.frame_count > 0 && place.frames[0].function ? place.frames[0].function : "";
}

static void *other_plugin;

/* A search for an address in no module goes through the loader's whole list. */
static void unload_other_and_search(void)
{
    dlclose(other_plugin);
    const struct sci_module *module;
    cr_assert_eq(sci_module_find((uintptr_t)&module, SCI_GENERATION_NOW, &module), SC_NOT_FOUND);
}

Test(plugins, keeps_a_plugin_whose_first_search_is_overtaken_by_an_unload)
{
    warm_up();
    other_plugin = load_plugin(PLUGIN_PATH("small_no_id")).handle;
    uintptr_t function = (uintptr_t)load_plugin(PLUGIN_PATH("large")).call;
    run_before_next(OS_MAP, unload_other_and_search);
    for (unsigned search = 0; search < 2; search++) {
        const struct sci_module *module;
        cr_assert_eq(sci_module_find(function, SCI_GENERATION_NOW, &module), SC_OK);
        cr_assert_str_eq(module->path, PLUGIN_PATH("large"));
    }
}

/* Keeps the inode, and gives the file a time of change in seconds. */
static void write_plugin_over(const char *from, const char *to, time_t modified)
{
    int source = open(from, O_RDONLY), target = open(to, O_WRONLY | O_CREAT, 0700);
    cr_assert_gt(sendfile(target, source, NULL, 1 << 30), 0);
    cr_assert_eq(futimens(target, (struct timespec[]){{0, 0}, {modified, 0}}), 0);
    cr_assert(close(source) == 0 && close(target) == 0);
}

static void assert_rebuild_is_noticed(const char *first, const char *second, bool keeps_inode)
{
    char path[64];
    enter_new_folder();
    snprintf(path, sizeof path, "%s/plugin.so", folder);
    warm_up();
    for (unsigned i = 0; i < 6; i++) {
        if (!keeps_inode)
            unlink(path);
        write_plugin_over(i % 2 ? second : first, path, i + 1);
        cr_assert_str_eq(first_function(capture_in(path)), i % 2 ? "new_code" : "old_code");
    }
    remove_folder_with(path);
}

Test(plugins, unwinds_builds_with_no_id_that_have_one_inode_size_and_time)
{
    char path[64];
    enter_new_folder();
    snprintf(path, sizeof path, "%s/plugin.so", folder);
    warm_up();
    for (unsigned i = 0; i < 50; i++) {
        write_plugin_over(i % 2 ? PLUGIN_PATH("small_no_id") : PLUGIN_PATH("large_no_id"), path, 1);
        capture_in(path);
    }
    remove_folder_with(path);
}

Test(plugins, tells_a_build_with_no_id_from_one_that_differs_only_in_its_symbols)
{
    assert_rebuild_is_noticed(BUILD_PATH("old"), BUILD_PATH("new"), false);
}

Test(plugins, tells_a_build_with_no_id_from_one_that_was_written_over_it)
{
    assert_rebuild_is_noticed(BUILD_PATH("old"), BUILD_PATH("new"), true);
}

Test(plugins, tells_builds_apart_by_an_id_far_from_the_first_page)
{
    assert_rebuild_is_noticed(BUILD_PATH("old_far_id"), BUILD_PATH("new_far_id"), false);
}

Test(plugins, unwinds_builds_with_no_id_whose_files_are_deleted_at_once)
{
    enter_new_folder();
    warm_up();
    for (unsigned i = 0; i < 6; i++) {
        copy_plugin(i % 2 ? PLUGIN_PATH("small_no_id") : PLUGIN_PATH("large_no_id"), "plugin.so");
        struct plugin plugin = load_plugin("./plugin.so");
        cr_assert_eq(unlink("plugin.so"), 0);
        cr_assert_neq(plugin.call(capture_caller), SC_STACK_NONE, "round %u", i);
        dlclose(plugin.handle);
    }
    cr_assert_eq(rmdir(folder), 0);
}

static struct sci_module_lookup look_up(plugin_entry *function)
{
    struct sci_module_lookup lookup;
    sci_module_look_up((uintptr_t)function, &lookup);
    return lookup;
}

Test(plugins, keeps_the_alias_of_a_plugin_with_no_id_while_others_come_and_go)
{
    struct plugin kept = load_plugin(PLUGIN_PATH("small_no_id"));
    struct sci_module_lookup first = look_up(kept.call);
    uint64_t version = sci_modules_version();
    cr_assert(version != 0 && first.alias_offset != 0);
    fail_from(OS_OPEN, 0);
    cr_assert_eq(look_up(kept.call).alias_offset, first.alias_offset);
    cr_assert_not(stop_failing(OS_OPEN), "it asked the kernel again");
    cr_assert_eq(sci_modules_version(), version);

    capture_in(PLUGIN_PATH("large"));
    cr_assert(sci_modules_version() != 0 && sci_modules_version() != version);
    struct sci_module_lookup again = look_up(kept.call);
    cr_assert(again.alias_offset == first.alias_offset && again.generation == first.generation);
}

/* Returns false once the failure comes too late to happen. */
static bool names_survive_one_failure(enum os_call call, unsigned successes)
{
    char path[32];
    snprintf(path, sizeof path, "./%u_%u.so", (unsigned)call, successes);
    copy_plugin(BUILD_PATH("old"), path);
    struct plugin plugin = load_plugin(path);
    fail_once(call, successes);
    sc_stack_id id = (sc_stack_id)plugin.call(capture_caller);
    bool has_failed = stop_failing(call);
    cr_assert_neq(id, SC_STACK_NONE, "%s", path);
    cr_assert_str_eq(first_function(id), "old_code", "%s", path);
    cr_assert_eq(unlink(path), 0);
    return has_failed;
}

Test(plugins, loses_no_names_to_one_failed_open_or_read)
{
    enum { MOST_CALLS = 60 }; /* Each plugin stays loaded, and makes the next one need more. */
    unsigned opens = 0, reads = 0;
    enter_new_folder();
    warm_up();
    while (opens < MOST_CALLS && names_survive_one_failure(OS_OPEN, opens))
        opens++;
    while (reads < MOST_CALLS && names_survive_one_failure(OS_READ, reads))
        reads++;
    cr_assert(opens >= 2 && reads >= 2);
    cr_assert_eq(rmdir(folder), 0);
}

Test(plugins, knows_which_addresses_have_had_another_module)
{
    warm_up();
    struct plugin small = load_plugin(PLUGIN_PATH("small"));
    cr_assert_not(sci_module_was_replaced((uintptr_t)small.call), "it was only loaded again");
    dlclose(small.handle);
    struct plugin large = load_plugin(PLUGIN_PATH("large"));
    cr_assert_eq(large.call, small.call);
    cr_assert(sci_module_was_replaced((uintptr_t)large.call));
    cr_assert_not(sci_module_was_replaced((uintptr_t)load_plugin(BUILD_PATH("old")).call));
    cr_assert_not(sci_module_was_replaced((uintptr_t)warm_up));
}

Test(plugins, keeps_the_names_of_a_plugin_whose_text_was_moved_to_anonymous_pages)
{
    struct plugin plugin = load_plugin(BUILD_PATH("old"));
    Dl_info info;
    cr_assert(dladdr((void *)plugin.call, &info));
    size_t size =
        sci_align_up((uintptr_t)plugin.call + 1 - (uintptr_t)info.dli_fbase, (size_t)getpagesize());
    void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(copy, info.dli_fbase, size);
    cr_assert_eq(mprotect(copy, size, PROT_READ | PROT_EXEC), 0);
    cr_assert_eq(mremap(copy, size, size, MREMAP_FIXED | MREMAP_MAYMOVE, info.dli_fbase),
                 info.dli_fbase);
    cr_assert_str_eq(first_function((sc_stack_id)plugin.call(capture_caller)), "old_code");
}

Test(plugins, finds_the_unwind_data_of_a_plugin_that_has_only_debug_frame)
{
    static const char *const paths[] = {BUILD_PATH("debug_frame"), BUILD_PATH("debug_frame_zlib")};
    struct sci_eh_frame frames;
    struct sci_eh_fde fde;
    for (size_t i = 0; i < 2; i++) {
        struct plugin plugin = load_plugin(paths[i]);
        const struct sci_module *module = look_up(plugin.call).module;
        uintptr_t function = (uintptr_t)plugin.call;
        fail_once(OS_READ, 1);
        cr_assert_not(sci_module_find_debug_fde(module, function, &frames, &fde));
        cr_assert(stop_failing(OS_READ));
        cr_assert(sci_module_find_debug_fde(module, function + 1, &frames, &fde));
        cr_assert_eq(fde.code.start, function);
        cr_assert_not(sci_module_find_debug_fde(module, module->span.start, &frames, &fde));
    }
}
