def spin(n)
  acc = 0
  n.times { |i| acc += i * i % 7 }
  acc
end
def main
  spin(4_000_000)
end
main
