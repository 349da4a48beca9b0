// A call that goes through virtual functions and the standard library, before and after an edit.
#include <map>
#include <memory>
#include <string>
#include <vector>

struct Shape {
  virtual ~Shape() = default;
#ifdef BETTER
  virtual int corners() const { return 0; }
#endif
  virtual double area() const = 0;
};
struct Square : Shape {
  double side = 3;
#ifdef WORSE
  double area() const override { return side + side; }
#else
  double area() const override { return side * side; }
#endif
};
std::map<std::string, int> scales;

__attribute__((noinline)) std::vector<double> areas(const std::vector<std::unique_ptr<Shape>> &all) {
  std::vector<double> found;
#ifdef BETTER
  found.reserve(all.size());
#endif
  for (auto &shape : all) found.push_back(shape->area() * scales["metre"]);
  return found;
}

__attribute__((noinline)) double total(const std::vector<std::unique_ptr<Shape>> &all) {
  double sum = 0;
#ifdef BETTER
  for (auto &shape : all) sum += shape->area();
  return sum * scales["metre"];
#endif
  std::vector<double> each = areas(all);
  for (double area : each) sum += area;
  return sum;
}

int main() {
  std::vector<std::unique_ptr<Shape>> all;
  for (int i = 0; i < 9; i++) all.push_back(std::make_unique<Square>());
  scales["metre"] = 2;
  return total(all) + total(all) + areas(all)[0] < 0;
}
