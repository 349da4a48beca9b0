// A walk over a std::map, and over the same elements in a sorted array.
#include <map>
#include <vector>

static std::map<int, long> filled(int n) {
    std::map<int, long> tree;
    while (n--)
        tree[n] = n;
    return tree;
}

extern "C" double tree(void *, int n) {
    static const auto elements = filled(n);
    long s = 0;
    for (auto &each : elements)
        s += each.second;
    return s;
}

extern "C" double tree_cured(void *, int n) {
    static const auto tree = filled(n);
    static const std::vector<std::pair<int, long>> elements(tree.begin(), tree.end());
    long s = 0;
    for (auto &each : elements)
        s += each.second;
    return s;
}
