// A C++ program with thousands of call sites, most of them inside deeply inlined templates.
#include <algorithm>
#include <deque>
#include <functional>
#include <iostream>
#include <map>
#include <memory>
#include <regex>
#include <set>
#include <sstream>
#include <unordered_map>

namespace sample
{
template <typename Text> class Concordance
{
  public:
    void add(const Text &line, const std::basic_regex<typename Text::value_type> &word)
    {
        using Matches = std::regex_iterator<typename Text::const_iterator>;
        lines.push_back(std::make_shared<Text>(line));
        std::for_each(Matches(line.begin(), line.end(), word), Matches(), [&](const auto &match) {
            places[match.str()].insert(lines.size());
            counts[match.str()]++;
        });
    }

    Text ranking() const
    {
        std::vector<std::pair<Text, size_t>> ranked(counts.begin(), counts.end());
        std::stable_sort(ranked.begin(), ranked.end(),
                         [](const auto &a, const auto &b) { return a.second > b.second; });
        std::basic_ostringstream<typename Text::value_type> out;
        for (const auto &[word, count] : ranked)
            out << word << ' ' << count << ' ' << *lines[*places.at(word).begin() - 1] << '\n';
        return out.str();
    }

  private:
    std::deque<std::shared_ptr<Text>> lines;
    std::map<Text, std::set<size_t>> places;
    std::unordered_map<Text, size_t> counts;
};

// Another kind of traits makes another copy of all the templates.
template <typename Letter> struct OwnTraits : std::regex_traits<Letter> {
};

template <typename Traits, typename Text> static Text tidy(const Text &line, const Text &word)
{
    return std::regex_replace(line, std::basic_regex<typename Text::value_type, Traits>(word),
                              Text());
}

template <typename Letter>
static void rank_words(std::basic_istream<Letter> &in, std::basic_ostream<Letter> &out,
                       const Letter *pattern, const Letter *unwanted)
{
    Concordance<std::basic_string<Letter>> concordance;
    for (std::basic_string<Letter> line; std::getline(in, line);)
        concordance.add(tidy<OwnTraits<Letter>, decltype(line)>(line, unwanted),
                        std::basic_regex<Letter>(pattern));
    out << concordance.ranking();
}
} // namespace sample

int main(int argc, char **)
{
    try {
        if (argc > 1)
            sample::rank_words(std::wcin, std::wcout, L"\\w+", L"\\d");
        else
            sample::rank_words(std::cin, std::cout, "\\w+", "\\d");
    } catch (const std::exception &error) {
        std::cerr << error.what() << '\n';
        return 1;
    }
}
