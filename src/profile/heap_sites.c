/* The rare changes to a heap profile's sites. */
#include "profile/heap_sites.h"

#include "base/assert.h"

struct sci_heap_counters *sci_widen_site(sci_heap_site *site, struct sci_arena *arena)
{
    struct sci_heap_counters *wide = sci_arena_take(arena, sizeof *wide);
    if (!wide)
        return NULL;
    *wide = sci_unpack_site(sci_word_of_site(site));
    /* The OS maps nothing past 48 bits unless it is asked to. */
    sci_site_word word = (sci_site_word)SCI_SITE_IS_WIDE << SCI_PEAK_NUMBER_SHIFT |
                         (uintptr_t)wide / SCI_WIDE_SITE_ALIGNMENT;
    SCI_ASSERT(sci_wide_site_in(word) == wide);
    SCI_KEEP_ORDER_FOR_FORK();
    sci_set_site_word(site, word);
    return wide;
}

void sci_forget_peak_numbers(sc_depot *sites)
{
    for (sc_stack_id id = SC_STACK_NONE; (id = sc_depot_next(sites, id));) {
        sci_heap_site *site = sc_depot_payload(sites, id);
        sci_site_word word = sci_word_of_site(site);
        if (sci_site_is_wide(word))
            sci_wide_site_in(word)->peak_number = 0;
        else
            sci_set_site_word(site, word % (UINT64_C(1) << SCI_PEAK_NUMBER_SHIFT));
    }
}
