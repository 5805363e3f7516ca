-- Workers' heartbeats, and the figures that the API reports.

local FORGET_LOST_AFTER = 3600000
local RENEW_BELOW = 0.9 -- Of a lease's length.
local PROCESS_TTL = 4000 -- A process that is not registered again within this is counted as gone.

local function process_name(index)
  return args.release .. ' ' .. args.worker .. index
end

local function renew(lease, job)
  lease.expires = now + args.lease
  save_lease(lease)
  charge_time(job)
  reschedule(job)
end

-- A worker's heartbeat: renews its own leases, reports them, and requeues those of dead workers.
-- It writes only when something is due, since every write waits for the disk.
function operations.heartbeat()
  local alive, own = {}, {}
  for _, holder in ipairs(args.alive) do alive[holder] = true end
  for _, listed in ipairs(all_leases()) do
    local lease = lease_of(listed.holder)
    local is_own = lease.holder:sub(1, #args.worker) == args.worker
    if alive[lease.holder] and not lease.lost then
      local job = load(lease.job)
      local limit_due = not job.stop and job.ran + (now - job.ticked) >= job.time_limit
      if limit_due or lease.expires - now < RENEW_BELOW * args.lease then renew(lease, job) end
      lease.stopping, lease.stream_bytes = job.stop ~= nil, job.stream_bytes
    elseif not is_own and lease.lost and now - lease.lost > FORGET_LOST_AFTER then
      redis.call('HDEL', key('leases'), lease.holder)
    elseif args.reap and not lease.lost and lease.expires < now then
      local job = load(lease.job)
      job.ticked = now
      save(job)
      requeue(lease, 'crashed')
      -- Kept, so that a frozen worker that wakes learns to stop.
      lease.lost = now
      save_lease(lease)
    end
    if is_own then
      lease.age = now - lease.granted
      own[lease.holder] = lease
    end
  end
  for index = 1, args.processes do
    local name = process_name(index)
    if tonumber(redis.call('ZSCORE', key('processes'), name) or 0) - now < PROCESS_TTL / 2 then
      redis.call('ZADD', key('processes'), now + PROCESS_TTL, name)
    end
  end
  redis.call('ZREMRANGEBYSCORE', key('processes'), '-inf', now)
  remove_before(key('expiries'), now, REMOVED_AT_ONCE)
  if args.disk_full then return {leases = own, starved = false} end
  return {leases = own, wakeups = wakeups_needed(), starved = next(own) ~= nil and next_job(true) ~= nil}
end

function operations.deregister()
  for index = 1, args.processes do redis.call('ZREM', key('processes'), process_name(index)) end
  return {}
end

local MAX_EXACT_NUMBER = 1e14 - 1 -- cjson writes 14 digits.

function operations.stats()
  local totals = {}
  for _, name in ipairs({'statuses', 'totals'}) do
    local flat = redis.call('HGETALL', key(name))
    totals[name] = {}
    for index = 1, #flat, 2 do totals[name][flat[index]] = tonumber(flat[index + 1]) end
  end
  totals.processes = redis.call('ZCOUNT', key('processes'), now, '+inf')
  totals.used_bytes, totals.redis_bytes = used('bytes'), used('redis')
  totals.limit_bytes = math.floor(math.min(capacity().bytes[1], MAX_EXACT_NUMBER))
  totals.pending_webhooks = redis.call('ZCARD', key('webhooks'))
  totals.busy_processes = 0
  for _, lease in ipairs(all_leases()) do
    if not lease.lost then totals.busy_processes = totals.busy_processes + 1 end
  end
  return totals
end
