-- An account is a sorted set. The header, at score 0, is "v1 SPENT RESERVED". Each
-- reservation is "ID AMOUNT" and each recent settlement is "ID", scored by when it
-- expires. Amounts are whole billionths.
--
-- The settings are the milliseconds for which to keep the key, and the microseconds
-- for which to keep a reservation and a settlement. The operations are
--   take AMOUNT LIMIT ID   reserve, if what is spent and reserved is below the limit
--   renew AMOUNT 0 ID      keep a reservation for longer
--   settle AMOUNT COST ID  replace a reservation, if there is one, by its cost
--   read
-- Each is safe to repeat, and returns {granted, spent}.
local keep, lease, memory = ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
local huge = 4e18

local spent, reserved = 0, 0
local header = redis.call('ZRANGE', key, 0, 0)[1]
if header then
  spent, reserved = string.match(header, '^v1 (%d+) (%d+)$')
  if not spent then
    return unreadable(header)
  end
  spent, reserved = tonumber(spent), tonumber(reserved)
end
if op == 'read' then
  return {0, spent}
end

local amount, id = tonumber(ARGV[5]), ARGV[7] or ''
local reservation = id .. ' ' .. ARGV[5]

for _, member in ipairs(redis.call('ZRANGEBYSCORE', key, 1, now)) do
  reserved = reserved - tonumber(string.match(member, ' (%d+)$') or 0)
end
redis.call('ZREMRANGEBYSCORE', key, 0, now)

local granted = 0
local held = redis.call('ZSCORE', key, reservation)
if redis.call('ZSCORE', key, id) then
  -- It is settled already, so this is a resend or has been overtaken.
elseif op == 'settle' then
  reserved = reserved - amount * redis.call('ZREM', key, reservation)
  spent = math.min(spent + tonumber(ARGV[6]), huge)
  redis.call('ZADD', key, now + memory, id)
elseif held or op == 'renew' or spent + reserved < tonumber(ARGV[6]) then
  reserved = reserved + amount * redis.call('ZADD', key, now + lease, reservation)
  granted = 1
end

-- Sums above 2^53 are rounded, which could leave reserved just below zero.
redis.call('ZADD', key, 0, string.format('v1 %.0f %.0f', spent, math.max(reserved, 0)))
redis.call('PEXPIRE', key, keep)
return {granted, spent}
