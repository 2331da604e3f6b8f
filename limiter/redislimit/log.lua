-- The sliding log is a sorted set. Each charge is "STAMP PERMITS", scored by its
-- stamp, which is also its receipt. The header, at score 0, is "v1 SUM STAMP":
-- the permits in the set and the last stamp given out.
local sum, last = 0, 0
local front = redis.call('ZRANGE', key, 0, 1)
if front[1] then
  sum, last = string.match(front[1], '^v1 (%d+) (%d+)$')
  if not sum then
    return unreadable(front[1])
  end
  sum, last = tonumber(sum), tonumber(last)
end

local function parse(member)
  local stamp, n = string.match(member, '^(%d+) (%d+)$')
  return tonumber(stamp), tonumber(n)
end

-- oldest returns the stamp and size of the oldest charge, reading ever longer
-- pages. Raising at moves on to the next.
local page, at, read = front, 2, #front
local function oldest()
  if at > #page then
    page, at = redis.call('ZRANGE', key, read, read + math.min(2 * read, 1000)), 1
    read = read + #page
  end
  if page[at] then
    return parse(page[at])
  end
end

local cutoff, expired = math.max(now - per, 0), false
while sum > 0 do
  local stamp, n = oldest()
  if stamp > cutoff then
    break
  end
  sum, at, expired = sum - n, at + 1, true
end

local function resetAfter()
  if sum == 0 then
    return 0
  end
  return parse(redis.call('ZRANGE', key, -1, -1)[1]) + per - now
end

-- save drops what has expired, with the old header, and adds a charge of n.
local function save(stamp, n)
  sum, last = sum + n, math.max(last, stamp)
  redis.call('ZREMRANGEBYSCORE', key, 0, cutoff)
  local header = string.format('v1 %.0f %.0f', sum, last)
  if n > 0 then
    redis.call('ZADD', key, 0, header, stamp, string.format('%.0f %.0f', stamp, n))
  else
    redis.call('ZADD', key, 0, header)
  end
  local reset = n > 0 and stamp == last and stamp + per - now or resetAfter()
  redis.call('PEXPIRE', key, ttl(reset))
  return reset
end

local fresh = math.max(now, last + 1)

if op == 'take' then
  local least, most, room = tonumber(ARGV[5]), tonumber(ARGV[6]), math.max(limit - sum, 0)
  if least <= room then
    local n = math.min(most, room)
    return {n, room - n, 0, save(fresh, n), fresh}
  end
  local excess, stamp, n = sum + least - limit
  while excess > 0 do
    stamp, n = oldest()
    excess, at = excess - n, at + 1
  end
  return {0, room, stamp + per - now, expired and save(0, 0) or resetAfter(), 0}
end

local receipt, charged, used = tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7])
local member = receipt > cutoff and redis.call('ZRANGEBYSCORE', key, receipt, receipt)[1]
if member then
  local _, n = parse(member)
  redis.call('ZREM', key, member)
  sum = sum - n
  save(receipt, math.min(op == 'amend' and math.max(n + used - charged, 0) or used, huge - sum))
elseif used > charged then
  save(fresh, math.min(used - charged, huge - sum))
end
return {}
