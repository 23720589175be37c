/* Maps and reads memory with Mach calls, which leave errno alone and pass no mmap interposer. */
#include "platform/os.h"

#include <mach/mach.h>

void *sci_os_map(size_t size_bytes)
{
    vm_address_t address = 0;
    kern_return_t result = vm_allocate(mach_task_self(), &address, size_bytes, VM_FLAGS_ANYWHERE);
    return result == KERN_SUCCESS ? (void *)address : NULL;
}

void sci_os_unmap(void *memory, size_t size_bytes)
{
    vm_deallocate(mach_task_self(), (vm_address_t)memory, size_bytes);
}

bool sci_os_read_memory(uintptr_t address, void *out, size_t size)
{
    vm_size_t copied = 0;
    kern_return_t result =
        vm_read_overwrite(mach_task_self(), address, size, (vm_address_t)out, &copied);
    return result == KERN_SUCCESS && copied == size;
}

bool sci_os_page_is_readable(uintptr_t page)
{
    char byte;
    return sci_os_read_memory(page, &byte, 1);
}
