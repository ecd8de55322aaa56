-- Work for Lua's interpreter, in about equal parts: calls, arithmetic, tables, strings and closures.
local function fibonacci(n) return n < 2 and n or fibonacci(n - 1) + fibonacci(n - 2) end

local function mandelbrot(size)
  local inside = 0
  for row = 0, size - 1 do
    for column = 0, size - 1 do
      local x, y, steps = 0.0, 0.0, 0
      while steps < 50 and x * x + y * y < 4 do
        x, y, steps = x * x - y * y + 2 * column / size - 1.5, 2 * x * y + 2 * row / size - 1, steps + 1
      end
      inside = inside + steps // 50
    end
  end
  return inside
end

local function sorted(count)
  local numbers, seed = {}, 1
  for index = 1, count do
    seed = (seed * 1103515245 + 12345) & 0x7fffffff
    numbers[index] = seed
  end
  table.sort(numbers, function(a, b) return a > b end)
  return numbers[count // 2]
end

local function words(count)
  local parts, seen, distinct = {}, {}, 0
  for index = 1, count do parts[index] = string.format("w%x", index * index % 4093) end
  for word in table.concat(parts, " "):gsub("a", "A"):gmatch("%w+") do
    distinct = distinct + (seen[word] and 0 or 1)
    seen[word] = true
  end
  return distinct
end

local function trees(depth)
  local function make(level) return level == 0 and {} or { make(level - 1), make(level - 1) } end
  local function size(tree) return 1 + (tree[1] and size(tree[1]) + size(tree[2]) or 0) end
  return size(make(depth))
end

print(fibonacci(28), mandelbrot(200), sorted(40000), words(100000), trees(16))
