/* Names that need no debug data, and often no file: exported symbols and PLT stubs. */
#include "support/child.h"
#include "support/failures.h"
#include "symbolize/plugins.h"
#include "symbolize/symbols.h"

#include <criterion/criterion.h>
#include <dlfcn.h>
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

TestSuite(exports, .timeout = 120);

static sc_place name_call(struct call call)
{
    sc_place place = {0};
    cr_assert_eq(sc_symbolize(&place, call.return_address, SC_RETURN_ADDRESS, 0), SC_OK);
    return place;
}

static struct call run_copy_of(const char *plugin)
{
    enter_scratch_folder();
    shell("cp %s lib.so", plugin);
    return run_plugin("./lib.so", "outer");
}

Test(exports, come_from_memory_when_the_file_is_gone_or_replaced)
{
    static const char *const plugins[] = {PLUGINS "gnu_hash.so", PLUGINS "sysv_hash.so",
                                          PLUGINS "noid.so"};
    static const char *const changes[] = {"rm lib.so", "rm lib.so && cp " PLUGINS "other.so lib.so",
                                          "rm lib.so && ln -s lib.so lib.so"};
    for (size_t i = 0; i < SCI_COUNT(plugins) * SCI_COUNT(changes); i++) {
        struct call call = run_copy_of(plugins[i / SCI_COUNT(changes)]);
        shell("%s", changes[i % SCI_COUNT(changes)]);
        sc_place place = name_call(call);
        cr_assert(has_symbol_only(&place, "outer"), "%zu: %s", i, describe(&place));

        uintptr_t table = (uintptr_t)dlsym(call.plugin, "plugin_table");
        cr_assert_eq(sc_symbolize(&place, table + 5, SC_DATA_ADDRESS, 0), SC_OK);
        cr_assert(has_symbol_only(&place, "plugin_table"), "%s", describe(&place));
        cr_assert_eq(place.symbol_offset, 5);
    }
}

Test(exports, lend_no_name_to_a_static_function)
{
    struct call call = run_copy_of(PLUGINS "dwarf5.so");
    uintptr_t bias = call.return_address - 1 - call.offset;
    uintptr_t local = bias + address_of_symbol("lib.so", "return_address");
    shell("rm lib.so");
    sc_place place = {0};
    cr_assert_eq(sc_symbolize(&place, local, SC_EXACT_PC, 0), SC_OK);
    cr_assert_eq(place.frame_count, 0, "%s", describe(&place));
}

Test(exports, come_from_memory_when_no_descriptor_is_left)
{
    struct call call = run_copy_of(PLUGINS "dwarf5.so");
    sc_place place = {0};
    cr_assert_eq(sc_symbolize(&place, call.return_address, SC_MODULE_ONLY, 0), SC_OK);
    fail_from(OS_OPEN, 0);
    cr_assert_eq(sc_symbolize(&place, call.return_address, SC_RETURN_ADDRESS, 0), SC_IO_ERROR);
    stop_failing(OS_OPEN);
    cr_assert(has_symbol_only(&place, "outer"), "%s", describe(&place));
}

Test(exports, yield_to_the_file_when_it_comes_back)
{
    struct call call = run_copy_of(PLUGINS "dwarf5.so");
    sc_place place = {0};
    cr_assert_eq(sc_symbolize(&place, call.return_address, SC_MODULE_ONLY, 0), SC_OK);
    shell("mv lib.so away");
    place = name_call(call);
    cr_assert(has_symbol_only(&place, "outer"), "%s", describe(&place));
    shell("mv away lib.so");
    place = name_call(call);
    cr_assert(has_whole_chain(&place, "outer"), "%s", describe(&place));
}

Test(exports, come_from_memory_when_the_tables_in_the_file_are_of_no_use)
{
    enter_scratch_folder();
    struct bytes file = read_whole_file(PLUGINS "stripped.so");
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)file.at;
    Elf64_Shdr *sections = (Elf64_Shdr *)(file.at + header->e_shoff);
    for (size_t i = 0; i < header->e_shnum; i++)
        sections[i].sh_size = sections[i].sh_type == SHT_DYNSYM ? 0 : sections[i].sh_size;
    write_whole_file("lib.so", file);
    free(file.at);
    sc_place place = name_call(run_plugin("./lib.so", "outer"));
    cr_assert(has_symbol_only(&place, "outer"), "%s", describe(&place));
}

Test(exports, are_found_in_a_file_with_no_section_table)
{
    enter_scratch_folder();
    struct bytes file = read_whole_file(PLUGINS "gnu_hash.so");
    ((Elf64_Ehdr *)file.at)->e_shoff = 0;
    write_whole_file("lib.so", file);
    free(file.at);
    assert_symbol_only("lib.so", offset_of_call(PLUGINS "gnu_hash.so"));
}

/* Returns the offset of the stub for `target`, as objdump finds it, or as mold names it. */
static uint64_t offset_of_stub(const char *path, const char *target)
{
    struct outcome stub =
        run_command("objdump -d %s | grep '^[0-9a-f]* <%s[@$]plt>:'", path, target);
    cr_assert(succeeded(stub), "no stub for %s in %s", target, path);
    return strtoull(stub.output, NULL, 16);
}

Test(exports, name_every_byte_of_a_plt_stub_for_its_target)
{
    static const char *const plugins[] = {PLUGINS "lazy_plt.so", PLUGINS "bound_plt.so",
                                          PLUGINS "guarded_plt.so"};
    static const char *const targets[] = {"getpid", "getppid", "__cxa_finalize"};
    for (size_t i = 0; i < SCI_COUNT(plugins) * SCI_COUNT(targets); i++) {
        const char *path = plugins[i / SCI_COUNT(targets)],
                   *target = targets[i % SCI_COUNT(targets)];
        char name[40];
        snprintf(name, sizeof name, "%s@plt", target);
        uint64_t start = offset_of_stub(path, target),
                 size = look_up_in_file(path, start).symbol_size;
        cr_assert_geq(size, 8, "%s in %s", name, path);
        for (uint64_t at = 0; at < size; at++) {
            sc_place place = look_up_in_file(path, start + at);
            cr_assert(has_symbol_only(&place, name), "%s", describe(&place));
            cr_assert_eq(place.symbol_offset, at);
        }
        sc_place after = look_up_in_file(path, start + size);
        assert_lacks(describe(&after), name);
    }
}

Test(exports, demangle_the_target_of_a_plt_stub)
{
    enter_scratch_folder();
    shell("echo 'void _ZN3app3runEi(int); void call(void) { _ZN3app3runEi(1); }' |"
          "gcc -x c -fPIC -shared - -o lib.so");
    sc_place place = look_up_in_file("lib.so", offset_of_stub("lib.so", "_ZN3app3runEi"));
    cr_assert_str_eq(place.frames[0].function, "app::run(int)@plt");
    cr_assert_str_eq(place.frames[0].raw_function, "_ZN3app3runEi@plt");
}

Test(exports, name_a_plt_stub_from_memory)
{
    struct call call = run_copy_of(PLUGINS "lazy_plt.so");
    uintptr_t stub = call.return_address - 1 - call.offset + offset_of_stub("lib.so", "getppid");
    shell("rm lib.so");
    sc_place place = {0};
    cr_assert_eq(sc_symbolize(&place, stub, SC_EXACT_PC, 0), SC_OK);
    cr_assert(has_symbol_only(&place, "getppid@plt"), "%s", describe(&place));
}

Test(exports, find_no_stub_in_a_damaged_plt_at_the_last_address)
{
    static struct sci_elf_object file = {.plt = {UINT64_MAX - 64, UINT64_MAX}};
    const uint16_t machines[] = {EM_AARCH64, EM_X86_64};
    for (size_t i = 0; i < sizeof machines / sizeof *machines; i++) {
        file.elf.header.e_machine = machines[i];
        cr_assert_null(sci_plt_stub_at(&file, UINT64_MAX - 1).name);
    }
}
