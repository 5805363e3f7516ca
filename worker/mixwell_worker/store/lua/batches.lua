-- A batch does no work itself. Each of its groups is an ordinary job, which is made only when its turn is near, so
-- the queue stays short however many groups there are. `job:ID:groups` has a line for each:
-- `DIGEST START BYTES SEED LABEL`, where the range is the group's table within the batch's data.
--   made    how many groups have had their jobs made
--   live    of those, the ones that have not ended: their numbers, by id
--   counts  all groups, by status

local LIVE_PER_PROCESS = 2
local TURN = 2000 -- The CPU time after which a batch goes behind its owner's long jobs, as one of those would.
local LINES_AT_ONCE = 1000 -- Lua unpacks no more than 8,000 values.
local WORST_FIRST = {'failed', 'cancelled', 'unconverged', 'succeeded'}

local function group_id(batch_id, number)
  return redis.sha1hex(batch_id .. ' ' .. number):sub(1, 32)
end

-- The room for a batch is reserved by one group's needs, and others may have taken more.
local function has_outgrown_store(batch)
  return batch.ended_bytes > batch.made * batch.per_group.bytes and make_room(batch, capacity(), 0, 0)
end

local function make_group(batch, number)
  local line = redis.call('LINDEX', key('job', batch.id, 'groups'), number)
  local digest, start, size, seed, label = line:match('^(%x+) (%d+) (%d+) (%d+) (.*)$')
  local request = redis.call('HGET', key('job', batch.id), 'template'):gsub('\n', seed)
  local job = {
    id = group_id(batch.id, number), kind = 'fit', owner = batch.owner, share = batch.share, fingerprint = '',
    batch = batch.id, group = label, status = 'queued', created = now, time_limit = batch.time_limit,
    report_token = redis.sha1hex(batch.report_token .. number), data = digest, data_bytes = tonumber(size),
    fixed_bytes = batch.per_group.record_bytes, reserved_bytes = batch.per_group.draws_bytes,
  }
  local orphan = load(job.id) -- From a restore that was interrupted.
  if orphan then remove(orphan) end
  redis.call('HSET', key('job', job.id), 'request', request, 'notice', '{}')
  insert(job, part_of_data(batch, tonumber(start), job.data_bytes))
  -- In the queue a batch counts as one job, so that its groups, each of them small, do not starve the long ones.
  job.spent, job.served = batch.spent, batch.served
  job.stop = has_outgrown_store(batch) and 'store-full' or nil
  save(job)
  batch.live[job.id] = number
end

local function unended(batch)
  return batch.counts.queued + batch.counts.running
end

local function make_due_groups(batch)
  local processes = redis.call('ZCOUNT', key('processes'), now, '+inf')
  local live = unended(batch) - (batch.groups - batch.made)
  for _ = 1, math.min(LIVE_PER_PROCESS * (processes + 1) - live, batch.groups - batch.made) do
    make_group(batch, batch.made)
    batch.made = batch.made + 1
  end
  local left = batch.groups - batch.made
  batch.reserved_bytes, batch.reserved_redis = left * batch.per_group.bytes, left * batch.per_group.redis_bytes
end

-- For a batch that is new, or restored without the groups that had not ended.
function batches.begin(batch)
  local list, lines = key('job', batch.id, 'groups'), {}
  for line in redis.call('HGET', key('job', batch.id), 'groups'):gmatch('[^\n]+') do lines[#lines + 1] = line end
  for first = 1, #lines, LINES_AT_ONCE do
    redis.call('RPUSH', list, unpack(lines, first, math.min(first + LINES_AT_ONCE - 1, #lines)))
  end
  redis.call('HDEL', key('job', batch.id), 'groups')
  if batch.ended then return end
  if not batch.counts then
    batch.counts = {queued = batch.groups, running = 0, succeeded = 0, unconverged = 0, failed = 0, cancelled = 0}
    batch.made, batch.live, batch.ended_bytes, batch.spent, batch.fraction, batch.phase = 0, {}, 0, 0, 0, 'queued'
  end
  batch.counts.queued, batch.counts.running = unended(batch), 0
  batch.served, batch.turn = now, 0
  for _, number in pairs(batch.live) do make_group(batch, number) end
  make_due_groups(batch)
end

function batches.count(group, status)
  local batch = load(group.batch)
  if not batch then return end
  batch.counts[group.status], batch.counts[status] = batch.counts[group.status] - 1, batch.counts[status] + 1
  if status == 'running' and not batch.started then
    batch.started, batch.phase = now, 'sampling'
    set_status(batch, 'running')
  end
  if status == 'running' then save(batch) end
end

function batches.group_ended(group)
  local batch = load(group.batch)
  if not batch then return end
  batch.live[group.id] = nil
  batch.ended_bytes = batch.ended_bytes + group.fixed_bytes + group.stream_bytes + group.data_bytes
  if batch.ended then return end
  batch.spent, batch.turn = batch.spent + group.ran, batch.turn + group.ran
  if batch.turn > TURN then batch.served, batch.turn = now, 0 end
  batch.fraction = 1 - unended(batch) / batch.groups
  make_due_groups(batch)
  announce(batch, 'progress')
  for _, status in ipairs(unended(batch) == 0 and WORST_FIRST or {}) do
    if batch.counts[status] > 0 and not batch.ended then finish(batch, status) end
  end
  save(batch)
end

-- Groups that have ended keep their results.
function batches.cancel_groups(batch)
  for id in pairs(batch.live) do
    local group = load(id)
    finish(group, 'cancelled', 'cancelled')
    save(group)
  end
  batch.counts.cancelled, batch.counts.queued = batch.counts.cancelled + batch.counts.queued, 0
end

-- A deleted batch is gone at once. Its groups follow a few at a time, so that Redis is never busy for long.
function batches.forget(batch)
  redis.call('UNLINK', key('job', batch.id, 'groups'))
  if batch.made > 0 then redis.call('HSET', key('removals'), batch.id, batch.made) end
end

function operations.remove_groups()
  local id = redis.call('HKEYS', key('removals'))[1]
  if not id then return {} end
  local left = tonumber(redis.call('HGET', key('removals'), id))
  for number = math.max(0, left - REMOVED_AT_ONCE), left - 1 do
    local group = load(group_id(id, number))
    if group then remove(group) end
  end
  left = left - REMOVED_AT_ONCE
  if left > 0 then redis.call('HSET', key('removals'), id, left) else redis.call('HDEL', key('removals'), id) end
  return {}
end
