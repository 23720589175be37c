/* Prints a thread's state as its thread_local destructor sees it, and after its join. */
#include <sancommon/thread_wrapper.h>

#include <cstdio>

static sc_registry threads = SC_REGISTRY(0, 0, nullptr, nullptr);

static void print_state(const char *when, sc_thread_id id)
{
    static const char *const names[] = {"none", "created", "running", "finished"};
    sc_thread_info info = {};
    sc_registry_get(&threads, id, &info);
    std::printf("%s: %s\n", when, names[info.state]);
}

struct Witness {
    ~Witness()
    {
        print_state("destructor", sc_registry_self(&threads));
    }
};

static void *make_witness(void *)
{
    thread_local Witness witness;
    return &witness;
}

int main()
{
    pthread_t thread;
    sc_registry_create_thread(&threads, nullptr, pthread_create, &thread, nullptr, make_witness,
                              nullptr);
    pthread_join(thread, nullptr);
    print_state("joined", sc_registry_find_user_id(&threads, thread));
}
