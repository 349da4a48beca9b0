def crunch(n)
  s = 0
  i = 0
  while i < n
    s += i * i % 7
    i += 1
  end
  s
end

def words(n)
  (1..n).map { |i| i.to_s.reverse }
end

def fib(n)
  n < 2 ? n : fib(n - 1) + fib(n - 2)
end

3.times do
  crunch(3_000_000)
  words(300_000)
  fib(27)
end
