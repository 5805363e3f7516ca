-- A job's work is a list of units: `coordinate`, or a task's number. A process holds at most one lease, on
-- one unit. A commit must show the lease's fencing token, so a process that lost its lease changes nothing.

local MAX_CRASHES = 3
local OUTPUT_OVERDRAFT = 0.1 -- The share of its capacity that a full store still gives to outputs.
local MAX_PROGRESS = 0.99 -- Until the job ends.

-- Adds to the job's wall time (`ran`) and CPU time (`spent`).
-- A gap longer than a lease was an outage, not work.
local function charge_time(job)
  local elapsed = math.max(0, math.min(now - job.ticked, args.lease))
  job.ticked = now
  if job.held > 0 then
    job.ran = job.ran + elapsed
    job.spent = job.spent + elapsed * job.held
    redis.call('HINCRBY', key('cpu'), job.owner, elapsed * job.held)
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

-- Time that a lease lost to the store does not count against the job's limit, even if that has come meanwhile.
local function refund_time(lease, milliseconds)
  local job = load(lease.job)
  charge_time(job)
  job.ran = math.min(job.ran, math.max(lease.ran, job.ran - milliseconds))
  if job.stop == 'time-limit' and not lease.stop and job.ran < job.time_limit then
    job.stop = nil
    -- Stopping took the waiting tasks off the queue.
    local is_held, ready, fractions = {}, key('job', job.id, 'ready'), key('job', job.id, 'fractions')
    for _, other in ipairs(all_leases()) do
      if other.job == job.id and not other.lost then is_held[other.unit] = true end
    end
    redis.call('DEL', ready)
    for _, unit in ipairs(redis.call('HKEYS', fractions)) do
      if tonumber(redis.call('HGET', fractions, unit)) < 1 and not is_held[unit] then redis.call('RPUSH', ready, unit) end
    end
  end
  save(job)
end

-- Puts back a unit that was not committed. `cause` is `crashed`, `overran`, `store-fault` or nothing.
local function requeue(lease, cause)
  abandon(lease.blob)
  if cause == 'store-fault' and not lease.lost then refund_time(lease, math.huge) end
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
    announce(job, 'progress')
  end
  raise_cpu_floor(job.owner)
  local token = redis.call('INCR', key('token'))
  local lease = {
    holder = args.holder, job = job.id, unit = unit, stop = stop, granted = now, expires = now + args.lease,
    -- With the time in it, the blob's name is new even if a failover has set the counter back.
    token = token, ran = job.ran, blob = table.concat({job.id, token, now}, '-'),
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

-- A checkpoint can be resumed only by the release that wrote it.
local function is_foreign(job)
  return job.release ~= nil and job.release ~= args.release
end

local function has_workers(release)
  for _, name in ipairs(redis.call('ZRANGE', key('processes'), now, '+inf', 'BYSCORE')) do
    if name:match('^%S+') == release then return true end
  end
  return false
end

-- The job with the highest priority. With `starved`, only one that no process is working on. During a rolling
-- upgrade a job stays with its release, or the two would start it over in turn.
local function next_job(starved)
  return search_queue(function(id)
    local job = load(id)
    local is_taken = (starved and job.held > 0) or (is_foreign(job) and has_workers(job.release))
    return job.format <= args.format and not is_taken and job
  end)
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
  if is_foreign(job) then start_over(job) end
  job.served = now
  reply[#reply + 1] = redis.call('HGET', key('job', job.id), 'request')
  local lease = grant_lease(job)
  return {lease = lease, job = job, crowded = is_crowded(job.owner)}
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
  announce(job, 'progress')
end

local commits = {}

-- Payloads: the task's state.
function commits.slice(job, lease)
  store_task(job, lease.unit, args.fraction, args.rotate and 'RPUSH' or 'LPUSH')
  redis.call('HDEL', key('job', job.id, 'crashes'), lease.unit)
  update_progress(job)
end

-- Payloads: the plan, then each task's state.
function commits.round(job)
  discard_tasks(job)
  redis.call('HSET', key('job', job.id), 'plan', next_payload())
  job.phase, job.low, job.high, job.working_bytes = args.phase, args.low, args.high, args.working_bytes
  job.tasks, job.tasks_left, job.tasks_done = #args.fractions, #args.fractions, 0
  for index, fraction in ipairs(args.fractions) do store_task(job, index - 1, fraction, 'RPUSH') end
  update_progress(job)
  local growth = args.expected_bytes - job.reserved_bytes
  if growth > 0 and make_room(job, capacity(), growth, 0) then
    job.stop = job.stop or 'store-full'
  elseif growth > 0 then
    job.reserved_bytes = args.expected_bytes
  end
end

local function has_room_for_output(job)
  local most = capacity()
  return not make_room(job, most, job.stream_bytes, 0)
    or not limit_passed(job, 'outputs', job.stream_bytes, {OUTPUT_OVERDRAFT * most.bytes[1], 'overdraft'})
end

-- Payloads: each named field.
function commits.finish(job)
  if job.kind == 'output' and not args.failure and not has_room_for_output(job) then
    return finish(job, 'failed', 'store-full')
  end
  for _, field in ipairs(args.fields) do
    local value = next_payload()
    redis.call('HSET', key('job', job.id), field, value)
    job.fixed_bytes = job.fixed_bytes + #value
  end
  finish(job, args.status, args.failure)
end

-- Stores a unit's output and, in the same trip, leases the job's next unit.
-- Payloads: those of `update_streams`, then those of its kind of commit.
function operations.commit()
  local lease = lease_of(args.holder)
  if not lease or lease.lost or lease.token ~= args.token or not tails_unchanged(load(lease.job)) then
    abandon(args.blob)
    return operations.release()
  end
  if (args.stalled or 0) > 0 then refund_time(lease, args.stalled) end
  local job = end_lease(lease)
  job.release, job.version = args.release, args.version
  update_streams(job)
  commits[args.kind](job, lease)
  reschedule(job)
  if args.may_claim and job.batch and job.ended then
    local claim = operations.claim()
    claim.claimed, claim.wakeups = true, wakeups_needed()
    return claim
  end
  local goes_on = exists('job', job.id, 'ready') and not should_yield(job)
  return {lease = goes_on and grant_lease(job) or nil, job = job, wakeups = wakeups_needed()}
end
