// Loops that are easily given the wrong remedy. A comment lists all of a loop's causes, each with
// its kind, and then the compilers in whose code they hold if that is not all of them.
#include <complex.h>
#include <ctype.h>
#include <map>
#include <math.h>
#include <stdlib.h>
#include <unordered_set>
#include <vector>

long walk(const std::map<int, long> &tree, long s) {
    for (auto &each : tree) // is call/tree
        s += each.second;
    return s;
}
long bucket_of(const std::unordered_set<long> &set, const long *keys, int n, long s) {
    for (int i = 0; i < n; i++) // is division/buckets: gcc
        s += set.bucket(keys[i]);
    return s;
}
void upper(char *s, int n) {
    for (int i = 0; i < n; i++) // is call/library
        s[i] = toupper(s[i]);
}
void wrap(double *a, int n) {
    for (int i = 0; i < n; i++) // is call/library
        a[i] = fmod(a[i], 3);
}
void fill(void **a, int n) {
    for (int i = 0; i < n; i++) // is call/allocation
        a[i] = malloc(8);
}
int ones(const unsigned long *a, int n, int s) {
    for (int i = 0; i < n; i++) // is call/instruction: gcc
        s += __builtin_popcountl(a[i]);
    return s;
}
void divide(_Complex double *a, const _Complex double *b, int n) {
    for (int i = 0; i < n; i++) // is call/complex
        a[i] /= b[i];
}
void multiply(_Complex float *a, const _Complex float *b, int n) {
    for (int i = 0; i < n; i++) // is scalar/complex
        a[i] *= b[i];
}
void bytes(std::vector<char> &a) {
    for (size_t i = 0; i < a.size(); i++) // is scalar/reload
        a[i] += 3;
}
void checked(std::vector<int> &a, const std::vector<int> &b) {
    for (size_t i = 0; i < a.size(); i++) // is scalar/check: gcc
        a[i] += b.at(i);
}
void until(int *a, const int *b, int n) {
    for (int i = 0; i < n && b[i] >= 0; i++) // is scalar/exit
        a[i] = b[i] * 3;
}
float largest(const float *a, int n, float m) {
    for (int i = 0; i < n; i++) // is dependency-chain/extreme scalar/extreme
        m = a[i] > m ? a[i] : m;
    return m;
}
void moments(const double *a, int n, double *out) {
    double s = 0, q = 0;
    for (int i = 0; i < n; i++) // is dependency-chain/reduction: gcc
        s += a[i], q += a[i] * a[i];
    out[0] = s, out[1] = q;
}
float compensated(const float *a, int n, float s, float c) {
    for (int i = 0; i < n; i++) { // is dependency-chain/recurrence
        float y = a[i] - c, t = s + y;
        c = t - s - y, s = t;
    }
    return s;
}
double root(double a, int n, double x) {
    while (n--) // is dependency-chain/recurrence division/chained
        x = 0.5 * (x + a / x);
    return x;
}
int filter(float *to, const float *from, int n, int k) {
    for (int i = 0; i < n; i++) // is
        if (from[i] > 0)
            to[k++] = from[i];
    return k;
}
void insert(float *a, int j, float key) {
    for (; j >= 0 && a[j] > key; j--) // is
        a[j + 1] = a[j];
    a[j + 1] = key;
}
void bubble(float *a, int n) {
    for (int i = 0; i + 1 < n; i++) // is
        if (a[i] > a[i + 1])
            std::swap(a[i], a[i + 1]);
}
void running(int *a, int n) {
    for (int i = 1; i < n; i++) // is
        a[i] += a[i - 1];
}
const int *place_of_largest(const int *a, const int *end, int most) {
    const int *place = a;
    for (; a != end; a++) // is
        if (*a > most)
            most = *a, place = a;
    return place;
}
void products(unsigned long *__restrict a, const unsigned long *b, int n) {
    for (int i = 0; i < n; i++) // is
        a[i] *= b[i];
}
