// Definitions that are hard to find by name. The compiler's debug information has the answers.
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#define API __attribute__((visibility("default")))
#define HOT __attribute__((hot))

namespace outer::inner {
inline namespace v2 {

struct Point { int x, y; };
struct Size { int w, h; };
using Real = double;

int area(Point p) { return p.x; }
int area(const Size &s) { return s.w; }
int area(Size *s) { return s->w; }
int area(const Size *s) { return s->h; }
int area(unsigned long int n, int scale = 2) { return n * scale; }
int area(std::uint8_t n) { return n; }
int area(std::uint32_t n) { return n + 1; }
int area(Real r) { return r; }
int area(const std::string &s) { return s.size(); }
int area(const std::vector<int> &v) { return v.size(); }
int area(const std::vector<float> &v) { return v.size() + 1; }
int area(const char *format, int n, ...) { return *format + n; }

template <typename T>
T
twice(T value) { return value + value; }
template <>
char twice<char>(char value) { return value; }
template <typename T>
T twice(T value, T other) { return value + other; }
long twice(long value) { return 2 * value; }
template <typename... Ts>
int count(Ts... values) { return sizeof...(values); }

template <typename T, int N>
class Box {
public:
  Box() : value_() {}
  explicit Box(T value) : value_(value) {}
  ~Box() {}
  T &get() & { return value_; }
  T get() && { return value_; }
  const T &get() const & { return value_; }
  T operator[](std::size_t) const { return value_; }
  bool operator<(const Box &other) const { return value_ < other.value_; }
  Box &operator<<(int) { return *this; }
  int operator()(int n) { return n; }
  explicit operator bool() const { return true; }
  friend bool operator==(const Box &, const Box &) { return true; }
  template <typename U> U as() const;
  void reset();
private:
  T value_;
};

template <typename T, int N>
template <typename U>
U Box<T, N>::as() const { return U(value_); }

template <typename T, int N>
void Box<T, N>::
    reset() { value_ = T(); }

template <typename T> struct Kind { static int of() { return 0; } };
template <> struct Kind<bool> {
  static int of() { return 1; }
};

class API Widget {
public:
  Widget();
  int draw(int) const;
  struct Part { int size() { return 1; } };
  std::string name;
};

} // namespace v2
} // namespace outer::inner

using namespace outer::inner;
using namespace outer::inner::v2;

Widget::Widget() {}
HOT int Widget::draw(int n) const { return n; }

namespace {
int hidden(int n) { return n; }
}
static HOT int quick(int n) { return n; }
static int (*chooser(int))(int) { return hidden; }
extern "C" int plain(void) { return 1; }

int main() {
  Size size{};
  const Size fixed{};
  Box<int, 1> box, other(2);
  const Box<float, 2> constant;
  Widget widget, copy(widget);
  auto first = [](int n) { return n; };
  auto second = [&](int n, int m) {
    auto nested = [](char c) { return c; };
    return nested(n) + m;
  };
  struct Local {
    int value() { return 3; }
  };
  box.reset();
  return area(Point{}) + twice(1) + twice('c') + twice(1.0, 2.0) + count(1, 2) + box.get() +
         Box<int, 1>().get() + constant.get() + box[0] + (box < other) + (box << 1)(2) +
         bool(box) + (box == other) + box.as<long>() + Kind<int>::of() + Kind<bool>::of() +
         Widget::Part().size() + chooser(1)(2) + quick(1) + first(1) + second(1, 2) +
         Local().value() + area(&size) + area(&fixed);
}
