/* Puts an answer together from all the sources of names that a binary has, and caches it whole.
 *
 * DWARF gives the lines and the inlined calls. The outermost frame is named from a symbol table,
 * because DWARF gives many functions no linkage name. A source that fails is passed over. */
#include "base/bytes.h"
#include "demangle/demangle.h"
#include "symbolize/dwarf.h"
#include "symbolize/symbols.h"

struct binary_search {
    struct sci_cache *cache;
    const struct sci_binary *binary;
    enum sci_symbol_kind kind;
    struct sci_elf_object *own, *debug; /* Either may be NULL. */
    struct sci_symbol symbol;
    struct sci_answer answer;
    bool is_stub, has_dwarf_frames;
    enum sci_compiler compiler;
    sc_status trouble; /* The first that any source had. */
};

/* Ends the use of one source. Returns false if it had trouble, so that its result is not whole. */
static bool source_went_well(struct binary_search *search)
{
    struct sci_cache *cache = search->cache;
    sc_status trouble = cache->trouble;
    cache->trouble = SC_OK;
    if (trouble == SC_LIMIT_REACHED) /* The next source needs a budget too. */
        cache->budget = sci_budget_for(search->own ? search->own->whole.size : 0);
    else if (search->trouble == SC_OK)
        search->trouble = trouble;
    return trouble == SC_OK;
}

static void open_binary_files(struct binary_search *search)
{
    search->own = sci_own_file(search->cache, search->binary);
    source_went_well(search);
    search->debug = NULL;
    if (!search->own || !search->own->sections[SCI_DEBUG_INFO].size)
        search->debug = sci_debug_file(search->cache, search->binary, search->own);
    source_went_well(search);
}

/* ---- DWARF ---- */

/* Returns false if there is no DWARF to ask. */
static bool prepare_dwarf_query(struct binary_search *search, struct sci_dwarf_query *query)
{
    struct sci_elf_object *file = search->debug ? search->debug : search->own;
    *query = (struct sci_dwarf_query){
        .binary = search->binary, .file = file, .address = search->answer.module_offset};
    if (!file || file->refuses_dwarf || !file->sections[SCI_DEBUG_INFO].size)
        return false;
    query->has_strays =
        file->sections[SCI_NOTE_GNU_GOLD_VERSION].size && file->sections[SCI_SYMTAB].size;
    if (query->has_strays) {
        struct sci_symbol symbol = sci_symbol_at(file, SCI_CODE_SYMBOL, query->address);
        query->symbol = (struct sci_span){symbol.address, symbol.address + symbol.size};
    }
    return true;
}

static bool has_corrupt_dwarf(const struct sci_elf_object *file)
{
    for (size_t name = SCI_DEBUG_INFO; name <= SCI_DEBUG_ARANGES; name++) {
        if (file->sections[name].is_corrupt)
            return true;
    }
    return false;
}

static void add_dwarf_frames(struct binary_search *search, bool skips_outermost_name)
{
    struct sci_dwarf_query query;
    if (!prepare_dwarf_query(search, &query))
        return;
    query.skips_outermost_name = skips_outermost_name;
    size_t count = sci_dwarf_find(&query, search->answer.frames);
    query.file->refuses_dwarf = search->cache->trouble == SC_LIMIT_REACHED;
    /* Half a chain would put one function's line beside another's name. */
    if (source_went_well(search) && !has_corrupt_dwarf(query.file))
        search->answer.frame_count = count;
    search->has_dwarf_frames = search->answer.frame_count > 0;
}

/* ---- Symbols ---- */

static bool is_mangled(const char *name)
{
    return name[0] == '_' && (name[1] == 'Z' || name[1] == 'R');
}

/* Returns false if there is no symbol, or it may not be the right one. The name is copied, since a
 * search of the DWARF may unpin the string table. */
static bool find_symbol_in(struct binary_search *search, struct sci_elf_object *file)
{
    struct sci_symbol symbol = sci_symbol_at(file, search->kind, search->answer.module_offset);
    if (symbol.name) {
        size_t size = sci_string_length(symbol.name) + 1;
        char *copy = sci_scratch_buffer(search->cache, SCI_SCRATCH_SYMBOL_NAME, size);
        symbol.name = copy ? sci_copy(copy, symbol.name, size) : NULL;
    }
    if (source_went_well(search))
        search->symbol = symbol;
    return search->symbol.name != NULL;
}

static bool find_plt_stub(struct binary_search *search)
{
    struct sci_elf_object *file =
        search->own ? search->own : sci_loaded_image(search->cache, search->binary);
    struct sci_symbol stub = sci_plt_stub_at(file, search->answer.module_offset);
    if (source_went_well(search))
        search->symbol = stub;
    return search->symbol.name != NULL;
}

/* Sets the symbol, and for code the frames that DWARF gives. */
static void find_symbol_and_lines(struct binary_search *search)
{
    bool is_own_symbol = find_symbol_in(search, search->own);
    if (!is_own_symbol && !find_symbol_in(search, search->debug) &&
        !find_symbol_in(search, sci_mini_debug_file(search->own)))
        find_symbol_in(search, sci_loaded_image(search->cache, search->binary));
    if (search->kind != SCI_CODE_SYMBOL)
        return;
    /* In C, the symbols that only a debug file has add nothing to DWARF's names but aliases. And
     * gcc 13 may give a function an alias that is mangled as gcc 12 did it. */
    struct sci_symbol symbol = search->symbol;
    add_dwarf_frames(search, symbol.name && symbol.size &&
                                 (is_own_symbol || is_mangled(symbol.name)) &&
                                 !sci_depends_on_compiler(symbol.name));

    struct sci_answer *answer = &search->answer;
    if (answer->frame_count == 0 && is_own_symbol && search->binary->wants_symbol_files) {
        const char *file = sci_source_file_of_symbol(search->own, symbol);
        answer->frames[answer->frame_count++] = (struct sci_source_frame){.path = {file}};
        source_went_well(search);
    }
}

static void name_outermost_frame(struct sci_answer *answer, struct sci_symbol symbol)
{
    if (answer->frame_count == 0)
        answer->frames[answer->frame_count++] = (struct sci_source_frame){0};
    struct sci_source_frame *frame = &answer->frames[answer->frame_count - 1];
    if (!frame->function || (!is_mangled(frame->function) && sci_depends_on_compiler(symbol.name)))
        frame->function = symbol.name;
    if (symbol.name) {
        answer->symbol_offset = answer->module_offset - symbol.address;
        answer->symbol_size = symbol.size;
    }
    /* The frame may have been made only for the symbol. */
    bool has_named_callee = answer->frame_count > 1 && frame[-1].function;
    if (!frame->function && !frame->line && !frame->path[SCI_PATH_PART_COUNT - 1] &&
        !has_named_callee)
        answer->frame_count--;
}

/* ---- Demangling ---- */

/* This repeats a search that succeeded, so it scans no unit, and the frames' text stays pinned. */
static enum sci_compiler compiler_of_unit(struct binary_search *search)
{
    struct sci_dwarf_query query;
    const char *producer = prepare_dwarf_query(search, &query) ? sci_dwarf_producer(&query) : NULL;
    return source_went_well(search) ? sci_compiler_in_producer(producer) : SCI_ANY_COMPILER;
}

static enum sci_compiler compiler_of_file(struct binary_search *search)
{
    enum { MAX_COMMENT_BYTES = 512 };
    struct sci_elf_object *file = search->debug ? search->debug : search->own;
    if (!file || file->sections[SCI_COMMENT].size > MAX_COMMENT_BYTES)
        return SCI_ANY_COMPILER;
    struct sci_cursor comment =
        sci_section_view(&file->sections[SCI_COMMENT], 0, MAX_COMMENT_BYTES);
    return source_went_well(search) && comment.at
               ? sci_compiler_in_comment((const char *)comment.at, sci_cursor_left(&comment))
               : SCI_ANY_COMPILER;
}

/* A few names read differently for different compilers. */
static void find_compiler_if_needed(struct binary_search *search)
{
    bool is_needed = false;
    for (size_t i = 0; i < search->answer.frame_count; i++)
        is_needed |= sci_depends_on_compiler(search->answer.frames[i].function);
    if (is_needed && search->has_dwarf_frames)
        search->compiler = compiler_of_unit(search);
    if (is_needed && search->compiler == SCI_ANY_COMPILER)
        search->compiler = compiler_of_file(search);
}

/* Stacks repeat the same few templates, whose names take longer to demangle than to find.
 * Returns NULL if the name is not mangled, or is better not kept. */
static const char *demangled_through_cache(struct sci_cache *cache, enum sci_compiler compiler,
                                           const char *raw)
{
    enum { MAX_KEPT_NAME_BYTES = 8192 };
    if (!raw || !is_mangled(raw))
        return NULL;
    size_t raw_bytes = sci_string_length(raw) + 1;
    struct sci_cache_key key = {SCI_CACHED_NAME, (uint64_t)compiler << 32 | raw_bytes,
                                sci_hash_bytes(raw, raw_bytes)};
    char *both = sci_cache_find(cache, key);
    if (both && sci_compare(both, raw, raw_bytes) == 0)
        return both + raw_bytes;
    char *text = sci_scratch_buffer(cache, SCI_SCRATCH_TEXT, MAX_KEPT_NAME_BYTES);
    size_t length = text ? sci_demangle_from(compiler, raw, text, MAX_KEPT_NAME_BYTES) : 0;
    if (length == 0 || length >= MAX_KEPT_NAME_BYTES)
        return NULL;
    both = sci_cache_take(cache, key, raw_bytes + length + 1);
    if (!both)
        return NULL;
    sci_copy(both, raw, raw_bytes);
    sci_cache_publish(cache, both);
    return sci_copy(both + raw_bytes, text, length);
}

static const char *demangled_function(const struct binary_search *search, const char *raw)
{
    struct sci_cache *cache = search->cache;
    if (!search->is_stub)
        return demangled_through_cache(cache, search->compiler, raw);
    const char *target = sci_with_symbol_ending(cache, raw, "");
    return sci_with_symbol_ending(cache, demangled_through_cache(cache, search->compiler, target),
                                  SCI_STUB_ENDING);
}

/* ---- Answers ---- */

/* Not inlined, so that the stack which it needs is free again for the demangler. */
static SCI_NOINLINE void search_all_sources(struct binary_search *search)
{
    struct sci_cache *cache = search->cache;
    struct sci_answer *answer = &search->answer;
    answer->frames = sci_scratch_buffer(cache, SCI_SCRATCH_FRAMES,
                                        SCI_MAX_INLINE_FRAMES * sizeof *answer->frames);
    if (!source_went_well(search))
        return;
    open_binary_files(search);
    search->is_stub = search->kind == SCI_CODE_SYMBOL && find_plt_stub(search);
    if (!search->is_stub)
        find_symbol_and_lines(search);
    name_outermost_frame(answer, search->symbol);
    find_compiler_if_needed(search);
}

/* A copy of a place. Its storage follows it. */
struct cached_answer {
    sc_place place;
    sc_status status;
    /* It was found without the binary's files, which may come back. So it is worked out again when
     * it is next wanted, and then less and less often. */
    bool is_provisional;
    uint32_t use_count;
};

static struct sci_cache_key answer_key(uint64_t id, uint64_t address, unsigned how)
{
    return (struct sci_cache_key){
        how & SC_DATA_ADDRESS ? SCI_CACHED_DATA_ANSWER : SCI_CACHED_ANSWER, id, address};
}

static bool is_time_to_look_again(uint32_t use_count)
{
    enum { LONGEST_INTERVAL = 256 };
    return (use_count & (use_count - 1)) == 0 || use_count % LONGEST_INTERVAL == 0;
}

bool sci_binary_has_answer(struct sci_cache *cache, uint64_t id, uint64_t address)
{
    return sci_cache_find(cache, answer_key(id, address, SC_EXACT_PC)) != NULL;
}

const sc_place *sci_binary_recall(struct sci_cache *cache, uint64_t id, uint64_t address,
                                  unsigned how, sc_status *status)
{
    struct cached_answer *cached = sci_cache_find(cache, answer_key(id, address, how));
    if (!cached || cache->limit_bytes != sci_symbols_limit())
        return NULL;
    if (cached->is_provisional) {
        if (is_time_to_look_again(cached->use_count + 1))
            return NULL;
        cached->use_count++;
    }
    *status = cached->status;
    return &cached->place;
}

static void cache_answer(const struct binary_search *search, struct sci_cache_key key,
                         const sc_place *place, size_t used_bytes, sc_status status)
{
    const struct cached_answer *earlier = sci_cache_find(search->cache, key);
    struct cached_answer *cached = sci_cache_take(search->cache, key, sizeof *cached + used_bytes);
    if (!cached)
        return;
    *cached = (struct cached_answer){
        .place = {.storage = cached + 1, .storage_bytes = used_bytes},
        .status = status,
        .is_provisional = !search->own && !search->debug,
        .use_count = earlier ? earlier->use_count + 1 : 0,
    };
    sci_place_copy(&cached->place, place, used_bytes);
    sci_cache_publish(search->cache, cached);
}

sc_status sci_binary_look_up(struct sci_cache *cache, const struct sci_binary *binary,
                             uint64_t address, unsigned how, sc_place *place)
{
    /* Each attempt drops a file that has changed, and with it all that it led to. */
    enum { MAX_ATTEMPTS = 4 };
    const struct binary_search fresh = {
        .cache = cache,
        .binary = binary,
        .kind = how & SC_DATA_ADDRESS ? SCI_DATA_SYMBOL : SCI_CODE_SYMBOL,
        .answer = {.module = binary->path, .module_offset = address, .build_id = &binary->build_id},
    };
    struct binary_search search;
    for (unsigned attempt = 0;; attempt++) {
        search = fresh;
        sci_cache_begin_lookup(cache);
        if (attempt == MAX_ATTEMPTS)
            search.trouble = SC_IO_ERROR;
        else
            search_all_sources(&search);
        if (sci_close_elf_objects(cache))
            break;
    }
    struct sci_answer *answer = &search.answer;
    for (size_t i = 0; i < answer->frame_count; i++)
        answer->frames[i].demangled = demangled_function(&search, answer->frames[i].function);

    size_t used_bytes = sci_place_pack(place, answer);
    sc_status status = used_bytes ? search.trouble : SC_NO_MEMORY;
    if (status == SC_OK) {
        status = answer->frame_count == SCI_MAX_INLINE_FRAMES ? SC_TRUNCATED : SC_OK;
        cache_answer(&search, answer_key(binary->id, address, how), place, used_bytes, status);
    }
    sci_cache_end_lookup(cache);
    return status;
}

uint32_t sci_binary_file_position(struct sci_cache *cache, const struct sci_binary *binary,
                                  uint64_t address)
{
    struct binary_search search = {
        .cache = cache, .binary = binary, .answer = {.module_offset = address}};
    struct sci_dwarf_query query;
    sci_cache_begin_lookup(cache);
    open_binary_files(&search);
    bool is_stub =
        search.own && search.own->elf.section_count && sci_span_holds(search.own->plt, address);
    uint32_t unit =
        !is_stub && prepare_dwarf_query(&search, &query) ? sci_dwarf_next_claim(&query, 0) : 0;
    sci_close_elf_objects(cache);
    sci_cache_end_lookup(cache);
    return unit;
}
