-- Calls, tables, strings, sorting and garbage. The argument is the number of rounds.
local function fib(n) if n < 2 then return n end return fib(n - 1) + fib(n - 2) end
local function tree(d) if d == 0 then return {} end return { tree(d - 1), tree(d - 1) } end
local function size(t) if t[1] then return 1 + size(t[1]) + size(t[2]) end return 1 end
local Point = {}
Point.__index = Point
function Point.new(x, y) return setmetatable({ x = x, y = y }, Point) end
function Point:dot(other) return self.x * other.x + self.y * other.y end

local sum = 0
for round = 1, tonumber(arg[1]) do
  sum = sum + fib(24) + size(tree(12))
  local words, counts, seed = {}, {}, round
  for i = 1, 8000 do
    seed = (seed * 1103515245 + 12345) % 2147483648
    words[i] = "w" .. seed % 1000
    counts[words[i]] = (counts[words[i]] or 0) + 1
  end
  table.sort(words, function(a, b) return counts[a] < counts[b] end)
  local text = table.concat(words, " ")
  for word in text:gmatch("%w+") do sum = sum + #word end
  sum = sum + #text:upper() + #text:reverse()
  local p = Point.new(1.5, 2)
  for i = 1, 30000 do sum = sum + p:dot(Point.new(i, 1)) // 1000 end
end
print(sum)
