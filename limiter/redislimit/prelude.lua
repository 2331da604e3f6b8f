-- What every script begins with. Times are microseconds on the server's clock.
--
-- ARGV is an operation, the script's settings, and the operands. Every script has
--   skip      do nothing
--   take 0 0  write but charge nothing, to see if the server would accept a charge
local key, op = KEYS[1], ARGV[1]
if op == 'skip' then
  return {}
end
local clock = redis.call('TIME')
local now = clock[1] * 1e6 + clock[2]

local function unreadable(state)
  local version = string.match(state, '^v(%d+) ')
  if version and version ~= '1' then
    return redis.error_reply('SEAWALL the key has format ' .. version .. ' and this release reads format 1')
  end
  return redis.error_reply('SEAWALL the key holds something else')
end

