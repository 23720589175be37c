/* There is no loader to ask. Images other than this one are found in /proc/self/maps. */
#include "platform/os.h"

enum sci_loader_answer sci_os_ask_loader(uintptr_t address, struct sci_image *image)
{
    (void)address, (void)image;
    return SCI_LOADER_CANNOT_SAY;
}

struct sci_loader_version sci_os_loader_version(void)
{
    return (struct sci_loader_version){0};
}

bool sci_os_list_images(sci_image_visitor *visit, void *context)
{
    if (SCI_OWN_IMAGE)
        visit(&(struct sci_image){.header = SCI_OWN_IMAGE}, context);
    return false;
}

uintptr_t sci_os_program_image(void)
{
    return 0;
}

uintptr_t sci_os_vdso_image(void)
{
    return 0;
}

const char *sci_os_program_name(void)
{
    return "";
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
