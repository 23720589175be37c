// Compiling this makes cc1plus allocate in its parser, its templates and its optimizers.
#include <algorithm>
#include <map>
#include <sstream>
#include <string>
#include <vector>

std::string count_words(const std::string &text)
{
    std::map<std::string, unsigned> counts;
    std::istringstream words(text);
    for (std::string word; words >> word;)
        counts[word]++;
    std::vector<std::pair<std::string, unsigned>> ranked(counts.begin(), counts.end());
    std::stable_sort(ranked.begin(), ranked.end(),
                     [](const auto &a, const auto &b) { return a.second > b.second; });
    std::ostringstream out;
    for (const auto &[word, count] : ranked)
        out << word << ' ' << count << '\n';
    return out.str();
}
