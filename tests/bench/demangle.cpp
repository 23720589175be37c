/* Times sc_demangle beside LLVM's demangler, on the names in some files.
 * Usage: demangle NAMES_FILE... */
#include "bench/measure.h"

#include <sancommon/symbolize.h>

#include <llvm/Demangle/Demangle.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string>
#include <vector>

namespace
{

using Demangler = bool (*)(const std::string &name);

constexpr size_t max_names = 20000, rounds = 7;

bool ours(const std::string &name)
{
    static char text[256 * 1024];
    return sc_demangle(name.c_str(), text, sizeof text) > 0;
}

bool llvms(const std::string &name)
{
    char *text = name[1] == 'R' ? llvm::rustDemangle(name) : llvm::itaniumDemangle(name);
    bool is_understood = text != nullptr;
    free(text);
    return is_understood;
}

/* Takes names from all through the file, and only those that both understand. */
std::vector<std::string> read_names(const char *path)
{
    std::vector<std::string> all, names;
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);)
        all.push_back(line);
    for (size_t i = 0; i < all.size(); i += 1 + all.size() / max_names) {
        if (ours(all[i]) && llvms(all[i]))
            names.push_back(all[i]);
    }
    return names;
}

double ns_per_name(Demangler demangle, const std::vector<std::string> &names)
{
    double start = now_ns();
    for (const std::string &name : names)
        demangle(name);
    return (now_ns() - start) / static_cast<double>(names.size());
}

} // namespace

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        std::vector<std::string> names = read_names(argv[i]);
        if (names.empty())
            return 1;
        double our_ns[rounds], llvm_ns[rounds];
        for (size_t round = 0; round < rounds; round++) {
            our_ns[round] = ns_per_name(ours, names);
            llvm_ns[round] = ns_per_name(llvms, names);
        }
        std::string what = std::string("demangle a name of ") + basename(argv[i]);
        what.resize(what.rfind(".names"));
        print_cost(what.c_str(), median(our_ns, rounds), "LLVM", median(llvm_ns, rounds), "ns", 1);
    }
    return 0;
}
