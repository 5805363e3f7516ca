#!lua flags=allow-oom
-- The store is one script: this file, then leases.lua, then webhooks.lua. Each operation is atomic.
-- ARGV is the operation's name, its arguments as JSON, then any payloads. The reply is JSON, then any payloads.
-- `allow-oom` lets running jobs end and old ones be deleted when Redis is full; `accept` checks for itself.
-- Times are milliseconds by Redis's clock. docs/operations.md lists the keys.

local args = cjson.decode(ARGV[2])
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local operations = {}
local reply = {''}

local payloads_read = 2
local function next_payload()
  payloads_read = payloads_read + 1
  return ARGV[payloads_read]
end

local function key(...)
  return 'mixwell:' .. table.concat({...}, ':')
end

local function load(id)
  local state = redis.call('HGET', key('job', id), 'state')
  return state and cjson.decode(state) or nil
end

-- A multilevel feedback queue: jobs that have used little CPU go first, so small jobs never wait for long
-- ones. Within a level the oldest goes first, except in the last, which is round-robin.
local LEVEL_ENDS = {300, 1500, 8000}
local LEVEL_WIDTH = 1e13

local function level_of(job)
  for index, level_end in ipairs(LEVEL_ENDS) do
    if job.spent < level_end then return index - 1 end
  end
  return #LEVEL_ENDS
end

local function save(job)
  local size = job.fixed_bytes + job.working_bytes + math.max(job.stream_bytes, job.reserved_bytes)
  if size ~= job.size_bytes then redis.call('INCRBY', key('used_bytes'), size - job.size_bytes) end
  job.size_bytes = size
  redis.call('HSET', key('job', job.id), 'state', cjson.encode(job))
  if redis.call('EXISTS', key('job', job.id, 'ready')) == 1 then
    local level = level_of(job)
    local since = level == #LEVEL_ENDS and job.served or job.created
    redis.call('ZADD', key('ready'), level * LEVEL_WIDTH + since, job.id)
  else
    redis.call('ZREM', key('ready'), job.id)
  end
end

local function set_status(job, status)
  if job.kind == 'fit' then
    if job.status then
      redis.call('ZREM', key('jobs', job.owner, job.status), job.id)
      redis.call('HINCRBY', key('statuses'), job.status, -1)
    end
    if status then
      redis.call('ZADD', key('jobs', job.owner, status), job.number, job.id)
      redis.call('HINCRBY', key('statuses'), status, 1)
    end
  end
  job.status = status
end

-- Shares of `maxmemory`. Redis needs room beyond the data for its buffers and for Celery's messages.
local MAX_USED_MEMORY, MAX_STORED_MEMORY = 0.9, 0.7

local function has_room(bytes)
  local budget = args.max_store_bytes
  local memory = redis.call('INFO', 'memory')
  local most = tonumber(memory:match('\nmaxmemory:(%d+)'))
  if most > 0 then
    if tonumber(memory:match('used_memory:(%d+)')) + bytes > MAX_USED_MEMORY * most then return false end
    budget = math.min(budget, MAX_STORED_MEMORY * most)
  end
  return tonumber(redis.call('GET', key('used_bytes')) or 0) + bytes <= budget
end

-- How many Celery messages to publish so that there is one for each unit that could start.
local function wakeups_needed()
  local processes = redis.call('ZCARD', key('processes'))
  local units = 0
  for _, id in ipairs(redis.call('ZRANGE', key('ready'), 0, processes)) do
    units = units + redis.call('LLEN', key('job', id, 'ready'))
  end
  return math.max(0, math.min(units, processes) - redis.call('LLEN', key('calls')))
end

local function all_leases()
  local leases = {}
  for index, lease in ipairs(redis.call('HVALS', key('leases'))) do leases[index] = cjson.decode(lease) end
  return leases
end

local function save_lease(lease)
  redis.call('HSET', key('leases'), lease.holder, cjson.encode(lease))
end

local function discard_stream(job, name)
  local streams = key('job', job.id, 'streams')
  job.stream_bytes = job.stream_bytes - tonumber(redis.call('HGET', streams, name) or 0)
  redis.call('HDEL', streams, name)
  redis.call('UNLINK', key('job', job.id, 'stream', name))
end

local function discard_streams(job)
  for _, name in ipairs(redis.call('HKEYS', key('job', job.id, 'streams'))) do discard_stream(job, name) end
end

local function discard_tasks(job)
  for _, part in ipairs({'ready', 'tasks', 'fractions', 'crashes'}) do
    redis.call('UNLINK', key('job', job.id, part))
  end
end

-- The only way for a job to end. Its leases are marked lost, so that no later commit can change it.
local function finish(job, status, failure)
  for _, lease in ipairs(job.held > 0 and all_leases() or {}) do
    if lease.job == job.id and not lease.lost then
      lease.lost = now
      save_lease(lease)
    end
  end
  discard_tasks(job)
  redis.call('HDEL', key('job', job.id), 'plan')
  job.held, job.working_bytes, job.reserved_bytes, job.ended = 0, 0, 0, now
  if failure then
    job.failure = failure
    discard_streams(job)
  else
    job.fraction = 1
  end
  set_status(job, status)
  redis.call('SREM', key('unfinished'), job.id)
  if job.ttl then
    -- An output that failed is soon forgotten, since the cause may pass.
    job.expires = now + ((failure and job.kind == 'output') and 30000 or job.ttl)
    redis.call('ZADD', key('expiries'), job.expires, job.id)
  end
  if job.kind == 'fit' then
    redis.call('ZADD', key('ended', job.owner), now, job.id)
    redis.call('HINCRBY', key('totals'), status, 1)
  end
  if job.webhook then
    -- A copy, so that the notice outlives a job that is deleted at once.
    local notice = redis.call('HGET', key('job', job.id), 'notice')
    redis.call('HSET', key('webhook', job.id), 'notice', notice, 'status', status, 'ended', now)
    redis.call('ZADD', key('webhooks'), now, job.id)
  end
  redis.call('PUBLISH', key('endings'), job.id)
end

local function remove(job)
  if not job.ended then finish(job, 'cancelled', 'cancelled') end
  for _, id in ipairs(redis.call('SMEMBERS', key('job', job.id, 'outputs'))) do
    local output = load(id)
    if output then remove(output) end
  end
  for _, id in ipairs(job.sources or {}) do redis.call('SREM', key('job', id, 'outputs'), job.id) end
  discard_streams(job)
  set_status(job, nil)
  for _, index in ipairs({key('jobs', job.owner), key('ended', job.owner), key('ready'), key('expiries')}) do
    redis.call('ZREM', index, job.id)
  end
  if job.idempotency_key then redis.call('HDEL', key('idempotency', job.owner), job.idempotency_key) end
  redis.call('UNLINK', key('job', job.id), key('job', job.id, 'outputs'))
  local freed = job.size_bytes
  if redis.call('HINCRBY', key('data_users'), job.data, -1) == 0 then
    redis.call('HDEL', key('data_users'), job.data)
    redis.call('UNLINK', key('data', job.data))
    freed = freed + job.data_bytes
  end
  redis.call('DECRBY', key('used_bytes'), freed)
end

-- Removes a batch of the jobs that an index scores below `before`. A newer release's are left alone.
local function remove_before(index, before)
  local removed = 0
  for _, id in ipairs(redis.call('ZRANGE', index, '-inf', '(' .. before, 'BYSCORE', 'LIMIT', 0, 100)) do
    local job = load(id)
    if job and job.format <= args.format then
      remove(job)
      removed = removed + 1
    end
  end
  return removed
end

-- Payloads: the request, the webhook's notice, and the data if it is small. Large data is uploaded first.
function operations.accept()
  local job, request, notice, data = args.job, next_payload(), next_payload(), next_payload()
  local keys = key('idempotency', job.owner)
  local first = load(job.idempotency_key and redis.call('HGET', keys, job.idempotency_key) or job.id)
  if first then
    if first.fingerprint ~= job.fingerprint then return {refused = 'idempotency-key-reused'} end
    return {job = first}
  end
  for _, id in ipairs(job.sources or {}) do
    if not load(id) then return {refused = 'not-found'} end
  end
  if redis.call('SCARD', key('unfinished')) >= args.max_queued_jobs then return {refused = 'queue-full'} end
  local is_new = redis.call('EXISTS', key('data', job.data)) == 0
  local data_bytes = is_new and job.data_bytes or 0
  -- Outputs are how results are read, so a full store still serves those that bring no rows with them.
  local exempt = job.kind == 'output' and data_bytes < 1024
  if not exempt and not has_room(job.fixed_bytes + job.reserved_bytes + data_bytes) then
    return {refused = 'store-full'}
  end
  if is_new and data then
    redis.call('RPUSH', key('data', job.data), data)
  elseif is_new then
    local upload = key('upload', args.upload)
    if redis.call('LLEN', upload) ~= args.upload_chunks then return {needs_upload = true} end
    redis.call('RENAME', upload, key('data', job.data))
    redis.call('PERSIST', key('data', job.data))
  end
  redis.call('INCRBY', key('used_bytes'), data_bytes)
  redis.call('HINCRBY', key('data_users'), job.data, 1)
  redis.call('SET', key('format'), args.format)
  redis.call('HSET', key('job', job.id), 'request', request, 'notice', notice)
  if job.idempotency_key then redis.call('HSET', keys, job.idempotency_key, job.id) end
  for _, id in ipairs(job.sources or {}) do redis.call('SADD', key('job', id, 'outputs'), job.id) end
  if job.kind == 'fit' then
    job.number = redis.call('HINCRBY', key('numbers'), job.owner, 1)
    redis.call('ZADD', key('jobs', job.owner), job.number, job.id)
  end
  job.format, job.created, job.served, job.ticked, job.phase = args.format, now, now, now, 'queued'
  job.held, job.ran, job.spent, job.fraction, job.tasks = 0, 0, 0, 0, 0
  job.size_bytes, job.working_bytes, job.stream_bytes = 0, 0, 0
  set_status(job, 'queued')
  redis.call('SADD', key('unfinished'), job.id)
  redis.call('RPUSH', key('job', job.id, 'ready'), 'coordinate')
  save(job)
  return {job = job, wakeups = wakeups_needed()}
end

function operations.cancel()
  local job = load(args.id)
  if job and not job.ended then
    finish(job, 'cancelled', 'cancelled')
    save(job)
  end
  return {}
end

function operations.delete()
  local job = load(args.id)
  if job then remove(job) end
  return {}
end

function operations.delete_ended()
  return {deleted = remove_before(key('ended', args.owner), math.min(args.before, now + 1))}
end

function operations.check_format()
  return {}
end
