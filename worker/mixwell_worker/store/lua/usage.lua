-- What is in use, in all and by each owner, and whether more would fit.
--   bytes      everything stored or reserved
--   unwritten  the part of `bytes` that is only reserved
--   outputs    the part of `bytes` that outputs hold
--   redis      the part of `bytes` that is not in blobs
--   jobs       jobs, batches and outputs that have not ended
local RESOURCES = {'bytes', 'unwritten', 'outputs', 'redis', 'jobs'}

-- Shares of `maxmemory`. Redis needs room beyond the data for its buffers and for Celery's messages.
local MAX_USED_MEMORY, MAX_STORED_MEMORY = 0.9, 0.7

local function used(resource, owner)
  return tonumber(redis.call('HGET', owner and key('usage', owner) or key('usage'), resource) or 0)
end

local function charge(owner, resource, amount)
  if amount == 0 then return end
  for _, name in ipairs({key('usage'), key('usage', owner)}) do
    if redis.call('HINCRBY', name, resource, amount) == 0 then redis.call('HDEL', name, resource) end
  end
end

local function set_usage(job, usage)
  for _, resource in ipairs(RESOURCES) do
    charge(job.owner, resource, (usage[resource] or 0) - (job.usage[resource] or 0))
  end
  job.usage = usage
end

local function update_usage(job)
  local records = job.fixed_bytes + job.working_bytes
  job.size_bytes = records + math.max(job.stream_bytes, job.reserved_bytes)
  set_usage(job, {
    bytes = job.size_bytes,
    unwritten = math.max(0, job.reserved_bytes - job.stream_bytes),
    outputs = job.kind == 'output' and job.size_bytes or 0,
    redis = records + job.tail_bytes + (job.reserved_redis or 0),
    jobs = (job.ended or job.batch) and 0 or 1,
  })
end

-- The most `bytes` and `redis` that the store may hold, each with the name of the limit that sets it, and the
-- memory that Redis has left.
local function capacity()
  local most = {
    bytes = {args.max_store_bytes, 'max_store_bytes'}, redis = {args.max_redis_bytes, 'max_redis_bytes'},
    memory_left = math.huge,
  }
  local function lower(resource, amount, name)
    if amount < most[resource][1] then most[resource] = {math.max(0, amount), name} end
  end
  if args.free_bytes then
    -- Redis may be on the same disk, where rewriting its log takes another copy of what it holds.
    lower('bytes', used('bytes') - used('unwritten') + args.free_bytes - used('redis'), 'disk')
  end
  local memory = redis.acl_check_cmd('INFO', 'memory') and redis.pcall('INFO', 'memory')
  local maxmemory = type(memory) == 'string' and tonumber(memory:match('\nmaxmemory:(%d+)')) or 0
  if maxmemory > 0 then
    lower(args.marker == '' and 'bytes' or 'redis', MAX_STORED_MEMORY * maxmemory, 'maxmemory')
    most.memory_left = MAX_USED_MEMORY * maxmemory - tonumber(memory:match('used_memory:(%d+)'))
  end
  return most
end

-- The name of the limit that `amount` more would pass, if any. An owner may hold only its share of the room that
-- the others leave, so some is always left: the dynamic threshold of Choudhury and Hahne (1998).
local function limit_passed(job, resource, amount, limit)
  local total, own = used(resource), used(resource, job.owner)
  if total + amount > limit[1] then return limit[2] end
  if own + amount > math.ceil(job.share * (limit[1] - (total - own))) then return 'max_key_share' end
end

local function storage_limit_passed(job, most, bytes, redis_bytes)
  if (args.marker == '' and bytes or redis_bytes) > most.memory_left then return 'maxmemory' end
  return limit_passed(job, 'bytes', bytes, most.bytes) or limit_passed(job, 'redis', redis_bytes, most.redis)
end
