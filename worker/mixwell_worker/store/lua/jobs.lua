-- A job's record, from its acceptance to its removal. Batches, data sets and outputs have such records too.

local REMOVED_AT_ONCE = 100 -- Jobs, so that Redis is never busy for long.
local FAILED_OUTPUT_TTL = 30000 -- Short, since the cause may pass.
local NEW_OUTPUT_PIN = 30000 -- For its caller to start fetching it.
local SMALL_OUTPUT_DATA = 1024
local LISTS = {fit = 'jobs', batch = 'batches', dataset = 'datasets'}

-- The index that lists the job, if any does. A group is found through its batch.
local function list_of(job)
  return not job.batch and LISTS[job.kind]
end

local function save(job)
  update_usage(job)
  redis.call('HSET', key('job', job.id), 'state', cjson.encode(job))
  update_queue(job)
end

-- Tells the APIs to read the job again. They also poll, so a Redis user without channels loses only time.
local function announce(job, event)
  redis.pcall('PUBLISH', key('changes'), event .. ' ' .. job.id)
end

local function set_status(job, status)
  local list, is_fit = list_of(job), job.kind == 'fit'
  if job.status then
    if list then redis.call('ZREM', key(list, job.owner, job.status), job.id) end
    if is_fit then redis.call('HINCRBY', key('statuses'), job.status, -1) end
  end
  if status then
    if list then redis.call('ZADD', key(list, job.owner, status), job.number, job.id) end
    if is_fit then redis.call('HINCRBY', key('statuses'), status, 1) end
  end
  if job.batch and job.status and status then batches.count(job, status) end
  job.status = status
end

local function discard_tasks(job)
  for _, part in ipairs({'ready', 'tasks', 'fractions', 'crashes'}) do
    redis.call('UNLINK', key('job', job.id, part))
  end
end

-- Drops the job's checkpoint. Its leases are marked lost, so that no later commit can change it.
local function stop_work(job)
  for _, lease in ipairs(job.held > 0 and all_leases() or {}) do
    if lease.job == job.id and not lease.lost then
      lease.lost = now
      save_lease(lease)
    end
  end
  discard_tasks(job)
  redis.call('HDEL', key('job', job.id), 'plan')
  job.held, job.working_bytes = 0, 0
end

-- Queues the job to run from its request, with all of its time limit.
local function start_over(job)
  stop_work(job)
  discard_streams(job)
  job.ran, job.spent, job.fraction, job.tasks, job.served, job.ticked = 0, 0, 0, 0, now, now
  job.phase, job.stop, job.release, job.inherits = job.started and 'starts' or 'queued', nil, nil, nil
  redis.call('RPUSH', key('job', job.id, 'ready'), 'coordinate')
end

local function index_ended(job)
  if job.expires then redis.call('ZADD', key('expiries'), job.expires, job.id) end
  if job.kind == 'output' then
    redis.call('ZADD', key('outputs', job.owner), job.ended + NEW_OUTPUT_PIN, job.id)
  elseif job.kind ~= 'dataset' and not job.batch then
    redis.call('ZADD', key('ended', job.owner), job.ended, job.id)
  end
end

local function queue_webhook(job)
  -- A copy, so that it outlives a job that is deleted at once.
  local notice = redis.call('HGET', key('job', job.id), 'notice')
  redis.call('HSET', key('webhook', job.id), 'notice', notice, 'status', job.status, 'ended', job.ended, 'kind', job.kind)
  redis.call('ZADD', key('webhooks'), 'NX', now, job.id)
end

-- The lists that the job is in, whatever its status: its owner's, and one for each tag of its metadata.
local function lists_of(job)
  if not list_of(job) then return {} end
  local lists = {key(list_of(job), job.owner)}
  for tag in (redis.call('HGET', key('job', job.id), 'tags') or ''):gmatch('%x+') do
    lists[#lists + 1] = key(list_of(job), job.owner, tag)
  end
  return lists
end

-- The only way for a job to end.
local function finish(job, status, failure)
  stop_work(job)
  job.reserved_bytes, job.reserved_redis, job.ended, job.failure = 0, nil, now, failure
  if job.kind == 'batch' then batches.cancel_groups(job) end
  if failure then discard_streams(job) else job.fraction = 1 end
  set_status(job, status)
  if job.ttl then job.expires = now + ((failure and job.kind == 'output') and FAILED_OUTPUT_TTL or job.ttl) end
  index_ended(job)
  if job.kind == 'fit' then redis.call('HINCRBY', key('totals'), status, 1) end
  if job.webhook then queue_webhook(job) end
  announce(job, 'ended')
  if job.batch then batches.group_ended(job) end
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
  update_queue(job)
  for _, index in ipairs({'ended', 'outputs'}) do redis.call('ZREM', key(index, job.owner), job.id) end
  for _, list in ipairs(lists_of(job)) do redis.call('ZREM', list, job.id) end
  redis.call('ZREM', key('expiries'), job.id)
  local keys = key('idempotency', job.owner)
  if job.idempotency_key and redis.call('HGET', keys, job.idempotency_key) == job.id then
    redis.call('HDEL', keys, job.idempotency_key)
  end
  redis.call('UNLINK', key('job', job.id), key('job', job.id, 'outputs'))
  if job.kind == 'batch' then batches.forget(job) end
  detach_data(job)
  set_usage(job, {})
end

-- Removes up to `count` of the jobs that an index scores below `before`. A newer release's are left alone.
local function remove_before(index, before, count)
  local removed = 0
  for _, id in ipairs(redis.call('ZRANGE', index, '-inf', '(' .. before, 'BYSCORE', 'LIMIT', 0, count)) do
    local job = load(id)
    if job and job.format <= args.format then
      remove(job)
      removed = removed + 1
    end
  end
  return removed
end

-- Outputs can be made again, so the owner's oldest are evicted, unless pinned. Gives the limit still in the way.
local function make_room(job, most, bytes, redis_bytes)
  while true do
    local limit = storage_limit_passed(job, most, bytes, redis_bytes)
    if not limit or remove_before(key('outputs', job.owner), now, 1) == 0 then return limit end
  end
end

-- Enters a job, new or imported, in the indexes, and saves it. Its fields are already stored.
local function insert(job, data)
  local status = job.status
  job.format, job.status, job.usage, job.held, job.working_bytes = args.format, nil, {}, 0, 0
  job.stream_bytes, job.tail_bytes = 0, 0
  attach_data(job, data)
  if job.idempotency_key then redis.call('HSETNX', key('idempotency', job.owner), job.idempotency_key, job.id) end
  for _, id in ipairs(job.sources or {}) do redis.call('SADD', key('job', id, 'outputs'), job.id) end
  if list_of(job) then
    job.number = job.number or redis.call('HINCRBY', key('numbers'), job.owner, 1)
    for _, list in ipairs(lists_of(job)) do redis.call('ZADD', list, job.number, job.id) end
  end
  set_status(job, status)
  if job.kind == 'batch' then batches.begin(job) end
  if job.ended then
    append_segments(job)
    index_ended(job)
    if job.webhook and job.webhook.state == 'pending' then queue_webhook(job) end
  elseif job.kind ~= 'batch' then
    start_over(job)
  end
  save(job)
end

local function store_fields(job)
  for _, field in ipairs(args.fields) do redis.call('HSET', key('job', job.id), field, next_payload()) end
end

-- Payloads: each of `args.fields`, then the data if it is small. Large data is uploaded first.
function operations.accept()
  local job = args.job
  local data = sent_data(job, ARGV[3 + #args.fields])
  local keys = key('idempotency', job.owner)
  local first = load(job.idempotency_key and redis.call('HGET', keys, job.idempotency_key) or job.id)
  if first then
    if first.fingerprint ~= job.fingerprint then return {refused = 'idempotency-key-reused'} end
    return {job = first}
  end
  -- A frozen Redis that wakes must not accept a job whose caller has given up meanwhile.
  if now > args.deadline then return {late = true} end
  for _, id in ipairs(job.sources or {}) do
    if not load(id) then return {refused = 'not-found'} end
  end
  if job.extends and not load(job.extends) then return {refused = 'not-found'} end
  local limit = job.kind ~= 'dataset' and limit_passed(job, 'jobs', 1, {args.max_queued_jobs, 'max_queued_jobs'})
  if limit then return {refused = 'queue-full', limit = limit} end
  local data_bytes = has_data(job) and 0 or data.size
  -- Outputs are how results are read, so a full store still takes those that bring no rows with them.
  if job.kind ~= 'output' or data_bytes >= SMALL_OUTPUT_DATA then
    local redis_bytes = job.fixed_bytes + (job.reserved_redis or 0)
    limit = make_room(job, capacity(), job.fixed_bytes + job.reserved_bytes + data_bytes, redis_bytes)
  elseif args.disk_full then
    limit = 'disk'
  end
  if limit then return {refused = 'store-full', limit = limit} end
  local obstacle = lacks_data(job, data)
  if obstacle then return obstacle end
  store_fields(job)
  job.status, job.created = 'queued', now
  if job.kind == 'dataset' then
    job.status, job.phase, job.fraction, job.ended, job.expires = 'succeeded', 'queued', 1, now, job.ttl and now + job.ttl
  end
  insert(job, data)
  if job.extends then
    share_streams(job, job.extends)
    job.inherits, job.release = true, load(job.extends).release
    save(job)
  end
  return {job = job, wakeups = wakeups_needed()}
end

-- The answer to give, if something that an imported job refers to is missing.
-- Its segments are in the upload `args.blob`.
local function check_import(job, data)
  if args.blob and not is_uploading(args.blob) then return {refused = 'upload-expired'} end
  return lacks_data(job, data)
end

-- Payloads: each of `args.fields`, then the data if it is small.
local function import(job, data)
  store_fields(job)
  insert(job, data)
  return {imported = true}
end

function operations.restore_job()
  local data = sent_data(args.job, ARGV[3 + #args.fields])
  if exists('job', args.job.id) then return {imported = false} end
  return check_import(args.job, data) or import(args.job, data)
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
  return {deleted = remove_before(key('ended', args.owner), math.min(args.before, now + 1), REMOVED_AT_ONCE)}
end

-- Keeps an output from eviction and expiry while it is being downloaded.
function operations.pin_output()
  local job = load(args.id)
  if not job then return {refused = 'not-found'} end
  for _, index in ipairs({key('outputs', job.owner), key('expiries')}) do
    redis.call('ZADD', index, 'XX', 'GT', now + args.milliseconds, job.id)
  end
  return {}
end
