-- What both algorithms begin with. Times are microseconds on the server's clock.
--
-- ARGV: the rate's N and Per, the burst, and one of
--   take LEAST MOST              charge as many permits as fit, in that range
--   settle RECEIPT CHARGED USED  replace a charge
--   amend RECEIPT CHARGED USED   the same, for one request's part of a block
-- A take returns {granted, remaining, retry after, reset after, receipt}. A take
-- of nothing still writes, which shows whether the server would accept a charge.
local key = KEYS[1]
local limit, per, burst, op = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3]), ARGV[4]
local clock = redis.call('TIME')
local now = clock[1] * 1e6 + clock[2]

-- Debts and waits stop here, where Lua's numbers are still exact.
local huge = 2 ^ 52

local function ttl(wait)
  return string.format('%.0f', math.ceil(math.min(wait, huge) / 1000) + 1)
end

local function unreadable(state)
  local version = string.match(state, '^v(%d+) ')
  if version and version ~= '1' then
    return redis.error_reply('SEAWALL the key has format ' .. version .. ' and this release reads format 1')
  end
  return redis.error_reply('SEAWALL the key holds something else')
end

