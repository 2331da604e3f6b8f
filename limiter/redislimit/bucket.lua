-- The token bucket is a string, "v1 STAMP LEVEL" and up to eight more such pairs.
-- The first pair is the permits that had yet to drain at a time. The others are
-- lows: the level was no lower between any earlier charge and that stamp.
local last, level, lows = 0, 0, {}
local state = redis.call('GET', key)
if state then
  if not string.find(state, '^v1 %d+ %S') then
    return unreadable(state)
  end
  for stamp, permits in string.gmatch(state, ' (%d+) (%S+)') do
    lows[#lows + 1] = {tonumber(stamp), tonumber(permits)}
  end
  last, level = unpack(table.remove(lows, 1))
  level = math.max(level - math.max(now - last, 0) * limit / per, 0)
end

-- slack is the part of a permit that is put down to rounding.
local slack = 1e-6
local fresh = math.max(now, last + 1)

local function drainTime(permits)
  if permits <= slack then
    return 0
  end
  return math.min(math.ceil(permits * per / limit) + math.max(last - now, 0), huge)
end

local function noteLow(stamp, permits)
  while #lows > 0 and lows[#lows][2] >= permits do
    lows[#lows] = nil
  end
  if #lows == 8 then
    -- Joining the closest two, at the lower level, loses the least.
    local at = 1
    for i = 2, 7 do
      if lows[i + 1][2] - lows[i][2] < lows[at + 1][2] - lows[at][2] then
        at = i
      end
    end
    lows[at][1] = table.remove(lows, at + 1)[1]
  end
  lows[#lows + 1] = {stamp, permits}
end

local function save()
  last = fresh
  local parts = {string.format('v1 %.0f %.17g', last, level)}
  for i, low in ipairs(lows) do
    parts[i + 1] = string.format('%.0f %.17g', low[1], low[2])
  end
  redis.call('SET', key, table.concat(parts, ' '), 'PX', ttl(drainTime(level)))
end

local function charge(n)
  noteLow(fresh, level)
  level = math.min(level + n, huge)
  save()
end

if op == 'take' then
  local least, most = tonumber(ARGV[5]), tonumber(ARGV[6])
  local room = math.max(burst - math.ceil(level - slack), 0)
  if least > room then
    return {0, room, drainTime(level + least - burst), drainTime(level), 0}
  end
  local n = math.min(most, room)
  charge(n)
  return {n, room - n, 0, drainTime(level), fresh}
end

local receipt, charged, used = tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7])
if used > charged then
  charge(used - charged)
elseif state then
  -- Refund no more than the lowest level since the charge. The rest of it has
  -- drained already, and to refund that would allow a second burst.
  local refund, before = math.min(charged - used, level), lows
  local undrained = charged - math.max(now - receipt, 0) * limit / per
  lows = {}
  for _, low in ipairs(before) do
    if low[1] > receipt then
      refund = math.min(refund, math.max(low[2], undrained))
      noteLow(low[1], math.max(low[2] - refund, 0))
    else
      noteLow(low[1], low[2])
    end
  end
  level = level - refund
  save()
end
return {}
