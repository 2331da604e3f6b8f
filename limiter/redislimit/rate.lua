-- What both rate algorithms go on with. The settings are the rate's N and Per, and
-- the burst. The operations are
--   take LEAST MOST              charge as many permits as fit, in that range
--   settle RECEIPT CHARGED USED  replace a charge
--   amend RECEIPT CHARGED USED   the same, for one request's part of a block
-- A take returns {granted, remaining, retry after, reset after, receipt}.
local limit, per, burst = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])

-- Debts and waits stop here, where Lua's numbers are still exact.
local huge = 2 ^ 52

local function ttl(wait)
  return string.format('%.0f', math.ceil(math.min(wait, huge) / 1000) + 1)
end

