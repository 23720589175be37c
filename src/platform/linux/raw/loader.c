/* There is no loader to ask. Images other than this one are found in /proc/self/maps. */
#include "platform/os.h"

enum sci_loader_answer sci_os_ask_loader(uintptr_t address, struct sci_image *image)
{
    (void)address, (void)image;
    return SCI_LOADER_CANNOT_SAY;
}

uintptr_t sci_os_fixed_image(enum sci_fixed_image which)
{
    return which == SCI_IMAGE_OWN ? SCI_OWN_IMAGE : 0;
}

bool sci_os_was_loaded_at_start(uintptr_t dynamic_section)
{
    (void)dynamic_section;
    return false;
}

uintptr_t sci_os_next_function(const char *name)
{
    (void)name;
    return 0;
}
