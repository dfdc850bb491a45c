-- The text of a random program as it is being written, and the names that are in scope.
local Writer = {}
Writer.__index = Writer

local writer = {}

function writer.chance(probability) return math.random() < probability end

function writer.pick(list) return list[math.random(#list)] end

function writer.shuffled(list)
  local result = {}
  for n, item in ipairs(list) do table.insert(result, math.random(n), item) end
  return result
end

function writer.map(list, f)
  local result = {}
  for n, item in ipairs(list) do result[n] = f(item, n) end
  return result
end

function writer.joined(list, f, separator) return table.concat(writer.map(list, f), separator or ", ") end

-- Tries the makers, each given as { weight, function }, until one applies and returns something.
function writer.one_of(makers, ...)
  local total = 0
  for _, maker in ipairs(makers) do total = total + maker[1] end
  while true do
    local at = math.random() * total
    for _, maker in ipairs(makers) do
      at = at - maker[1]
      if at < 0 then
        local text, bits = maker[2](...)
        if text then return text, bits end
        break
      end
    end
  end
end

-- `traits` say what kind of program it is. `place` describes the code being written; see `within`.
function writer.new(traits)
  return setmetatable({ traits = traits, lines = {}, depth = 0, names = {}, count = 0, place = { level = 0 } }, Writer)
end

function Writer:line(format, ...) self.lines[#self.lines + 1] = ("  "):rep(self.depth) .. format:format(...) end

function Writer:fresh(stem)
  self.count = self.count + 1
  return stem .. self.count
end

-- A name's level is the number of parallel loops around its declaration.
function Writer:declare(entry)
  entry.level = self.place.level
  self.names[#self.names + 1] = entry
  return entry
end

function Writer:all(test)
  local found = {}
  for _, entry in ipairs(self.names) do found[#found + 1] = test(entry) and entry or nil end
  return found
end

-- A name in scope that passes the test, more likely a recent one.
function Writer:find(test)
  local found = self:all(test)
  if #found > 0 then return found[math.max(math.random(#found), math.random(#found))] end
end

-- Runs `body` with some facts about the place changed.
function Writer:within(changes, body)
  local outer = self.place
  self.place = setmetatable(changes, { __index = outer })
  local result = body()
  self.place = outer
  return result
end

-- The same for an indented block, whose names end with it.
function Writer:block(changes, body, closing)
  local names = #self.names
  self.depth = self.depth + 1
  self:within(changes, body)
  self.depth = self.depth - 1
  for n = #self.names, names + 1, -1 do self.names[n] = nil end
  if closing ~= false then self:line("%s", closing or "end") end
end

return writer
