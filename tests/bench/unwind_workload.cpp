// Compiling this makes cc1plus allocate in its parser, its templates and its optimizers.
#include <map>
#include <sstream>
#include <string>

std::string count_words(const std::string &text)
{
    std::map<std::string, unsigned> counts;
    std::istringstream words(text);
    for (std::string word; words >> word;)
        counts[word]++;
    std::ostringstream out;
    for (const auto &[word, count] : counts)
        out << word << ' ' << count << '\n';
    return out.str();
}
