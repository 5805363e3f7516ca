-- A job's work is a list of units: `coordinate`, or a task's number. A process holds at most one lease, on
-- one unit. A commit must show the lease's fencing token, so a process that lost its lease changes nothing.

local MAX_CRASHES = 3
local FORGET_LOST_AFTER = 3600000
local UNKEPT_OUTPUT_TTL = 30000
local RENEW_BELOW = 0.9 -- Of a lease's length.
local PROCESS_TTL = 4000 -- A process that is not registered again within this is counted as gone.
local MAX_PROGRESS = 0.99 -- Until the job ends.

-- Adds to the job's wall time (`ran`) and CPU time (`spent`).
-- A gap longer than a lease was an outage, not work.
local function charge_time(job)
  local elapsed = math.max(0, math.min(now - job.ticked, args.lease))
  job.ticked = now
  if job.held > 0 then
    job.ran = job.ran + elapsed
    job.spent = job.spent + elapsed * job.held
  end
  if not job.stop and job.ran >= job.time_limit then job.stop = 'time-limit' end
end

-- Decides what runs next after any change to a job, and saves it.
local function reschedule(job)
  if job.stop and not job.ended then
    local ready = key('job', job.id, 'ready')
    redis.call('DEL', ready)
    if job.held == 0 and redis.call('HEXISTS', key('job', job.id), 'plan') == 1 then
      redis.call('RPUSH', ready, 'coordinate')
    elseif job.held == 0 then
      finish(job, 'failed', job.stop)
    end
  end
  save(job)
end

local function lease_of(holder)
  local lease = redis.call('HGET', key('leases'), holder)
  return lease and cjson.decode(lease) or nil
end

-- Ends a lease. Gives its job, for the caller to reschedule, unless the lease was already lost.
local function end_lease(lease)
  redis.call('HDEL', key('leases'), lease.holder)
  if lease.lost then return nil end
  local job = load(lease.job)
  charge_time(job)
  job.held = job.held - 1
  return job
end

-- Puts back a unit that was not committed. `cause` is `crashed`, `overran` or nothing.
local function requeue(lease, cause)
  local job = end_lease(lease)
  if not job then return end
  redis.call('LPUSH', key('job', job.id, 'ready'), lease.unit)
  if cause == 'crashed' then
    redis.call('HINCRBY', key('totals'), 'recoveries', 1)
    if redis.call('HINCRBY', key('job', job.id, 'crashes'), lease.unit, 1) >= MAX_CRASHES then
      finish(job, 'failed', 'crashed')
    end
  elseif cause == 'overran' and lease.stop then
    finish(job, 'failed', job.stop)
  end
  reschedule(job)
end

-- Leases the job's next unit. The payloads are a task's state, or the plan and every task's state.
local function grant_lease(job)
  local unit = redis.call('LPOP', key('job', job.id, 'ready'))
  local stop = job.stop
  charge_time(job)
  job.held = job.held + 1
  if not job.started then
    job.started, job.phase = now, 'starts'
    set_status(job, 'running')
  end
  local lease = {
    holder = args.holder, job = job.id, unit = unit, stop = stop, granted = now, expires = now + args.lease,
    token = redis.call('INCR', key('token')),
  }
  save_lease(lease)
  reschedule(job)
  local tasks = key('job', job.id, 'tasks')
  if unit == 'coordinate' then
    reply[#reply + 1] = redis.call('HGET', key('job', job.id), 'plan')
    for index = 0, job.tasks - 1 do reply[#reply + 1] = redis.call('HGET', tasks, index) end
  else
    reply[#reply + 1] = redis.call('HGET', tasks, unit)
  end
  return lease
end

-- The job with the highest priority. With `starved`, only one that no process is working on.
local function next_job(starved)
  for _, id in ipairs(redis.call('ZRANGE', key('ready'), 0, starved and 99 or 9)) do
    local job = load(id)
    if job.format <= args.format and not (starved and job.held > 0) then return job end
  end
end

function operations.release()
  local lease = lease_of(args.holder)
  if lease then requeue(lease, args.cause) end
  return {wakeups = wakeups_needed()}
end

function operations.claim()
  -- A claim whose reply was lost is repeated.
  local old = lease_of(args.holder)
  if old then requeue(old) end
  local job = next_job(args.starved)
  if not job then return {} end
  job.served = now
  reply[#reply + 1] = redis.call('HGET', key('job', job.id), 'request')
  return {lease = grant_lease(job), job = job}
end

local function append_chunks(job)
  for _, name in ipairs(args.streams) do
    local chunk = next_payload()
    redis.call('RPUSH', key('job', job.id, 'stream', name), chunk)
    redis.call('HINCRBY', key('job', job.id, 'streams'), name, #chunk)
    job.stream_bytes = job.stream_bytes + #chunk
  end
end

local function store_task(job, unit, fraction, push)
  local fractions = key('job', job.id, 'fractions')
  job.tasks_done = job.tasks_done + fraction - tonumber(redis.call('HGET', fractions, unit) or 0)
  redis.call('HSET', fractions, unit, fraction)
  redis.call('HSET', key('job', job.id, 'tasks'), unit, next_payload())
  if fraction < 1 then
    redis.call(push, key('job', job.id, 'ready'), unit)
  else
    job.tasks_left = job.tasks_left - 1
  end
end

local function update_progress(job)
  if job.tasks_left == 0 then redis.call('RPUSH', key('job', job.id, 'ready'), 'coordinate') end
  local share = job.tasks > 0 and job.tasks_done / job.tasks or 0
  job.fraction = math.max(job.fraction, math.min(MAX_PROGRESS, job.low + (job.high - job.low) * share))
end

local commits = {}

-- Payloads: the chunks, then the task's state.
function commits.slice(job, lease)
  append_chunks(job)
  store_task(job, lease.unit, args.fraction, args.rotate and 'RPUSH' or 'LPUSH')
  redis.call('HDEL', key('job', job.id, 'crashes'), lease.unit)
  update_progress(job)
end

-- Payloads: the chunks, the plan, then each task's state.
function commits.round(job)
  for _, name in ipairs(args.discard) do discard_stream(job, name) end
  append_chunks(job)
  discard_tasks(job)
  redis.call('HSET', key('job', job.id), 'plan', next_payload())
  job.phase, job.low, job.high, job.working_bytes = args.phase, args.low, args.high, args.working_bytes
  job.tasks, job.tasks_left, job.tasks_done = #args.fractions, #args.fractions, 0
  for index, fraction in ipairs(args.fractions) do store_task(job, index - 1, fraction, 'RPUSH') end
  update_progress(job)
  local growth = args.expected_bytes - job.reserved_bytes
  if growth > 0 and not has_room(growth) then
    job.stop = job.stop or 'store-full'
  elseif growth > 0 then
    job.reserved_bytes = args.expected_bytes
  end
end

-- Payloads: the chunks, then each named field.
function commits.finish(job)
  for _, name in ipairs(args.discard) do discard_stream(job, name) end
  append_chunks(job)
  for _, field in ipairs(args.fields) do
    local value = next_payload()
    redis.call('HSET', key('job', job.id), field, value)
    job.fixed_bytes = job.fixed_bytes + #value
  end
  finish(job, args.status, args.failure)
  -- An output that a full store cannot keep stays only long enough to be fetched.
  if job.kind == 'output' and not has_room(job.stream_bytes) then
    redis.call('ZADD', key('expiries'), now + UNKEPT_OUTPUT_TTL, job.id)
  end
end

-- A process stays with its job unless one of higher priority waits, or, at the lowest, its quantum is spent.
local function should_yield(job)
  local level = level_of(job)
  if level == #LEVEL_ENDS and args.quantum_spent then level = level + 1 end
  local ahead = redis.call('ZRANGE', key('ready'), '-inf', level * LEVEL_WIDTH, 'BYSCORE', 'LIMIT', 0, 2)
  return #ahead > 1 or (#ahead == 1 and ahead[1] ~= job.id)
end

-- Stores a unit's commit and, in the same trip, leases the job's next unit.
function operations.commit()
  local lease = lease_of(args.holder)
  if not lease or lease.lost or lease.token ~= args.token then return operations.release() end
  local job = end_lease(lease)
  commits[args.kind](job, lease)
  reschedule(job)
  local goes_on = redis.call('EXISTS', key('job', job.id, 'ready')) == 1 and not should_yield(job)
  return {lease = goes_on and grant_lease(job) or nil, job = job, wakeups = wakeups_needed()}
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
    local name = args.worker .. index
    if tonumber(redis.call('ZSCORE', key('processes'), name) or 0) - now < PROCESS_TTL / 2 then
      redis.call('ZADD', key('processes'), now + PROCESS_TTL, name)
    end
  end
  redis.call('ZREMRANGEBYSCORE', key('processes'), '-inf', now)
  remove_before(key('expiries'), now)
  return {leases = own, wakeups = wakeups_needed(), starved = next(own) ~= nil and next_job(true) ~= nil}
end

function operations.deregister()
  for index = 1, args.processes do redis.call('ZREM', key('processes'), args.worker .. index) end
  return {}
end

function operations.stats()
  local totals = {}
  for _, name in ipairs({'statuses', 'totals'}) do
    local flat = redis.call('HGETALL', key(name))
    totals[name] = {}
    for index = 1, #flat, 2 do totals[name][flat[index]] = tonumber(flat[index + 1]) end
  end
  totals.processes = redis.call('ZCOUNT', key('processes'), now, '+inf')
  totals.used_bytes = tonumber(redis.call('GET', key('used_bytes')) or 0)
  totals.pending_webhooks = redis.call('ZCARD', key('webhooks'))
  totals.busy_processes = 0
  for _, lease in ipairs(all_leases()) do
    if not lease.lost then totals.busy_processes = totals.busy_processes + 1 end
  end
  return totals
end
