#!lua flags=allow-oom
-- The store is one script, joined from this folder's files. Each operation is atomic, but Redis does not roll
-- back, so an operation makes its checks before its first write.
-- ARGV is the operation's name, its arguments as JSON, then any payloads. The reply is JSON, then any payloads.
-- `allow-oom` lets running jobs end and old ones be deleted when Redis is full; `accept` checks for itself.
-- Times are milliseconds by Redis's clock. docs/storage.md lists the keys.

local args = cjson.decode(ARGV[2])
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local operations = {}
local batches = {} -- What jobs call of batches.lua, which in turn makes jobs.
local reply = {''}

local payloads_read = 2
local function next_payload()
  payloads_read = payloads_read + 1
  return ARGV[payloads_read]
end

local function key(...)
  return 'mixwell:' .. table.concat({...}, ':')
end

local function exists(...)
  return redis.call('EXISTS', key(...)) == 1
end

-- A batch changes with its groups and they with it, so within an operation all share one copy of its state.
local loaded_batches = {}

local function load(id)
  if loaded_batches[id] then return loaded_batches[id] end
  local state = redis.call('HGET', key('job', id), 'state')
  local job = state and cjson.decode(state) or nil
  if job and job.kind == 'batch' then loaded_batches[id] = job end
  return job
end

local function all_leases()
  local leases = {}
  for index, lease in ipairs(redis.call('HVALS', key('leases'))) do leases[index] = cjson.decode(lease) end
  return leases
end

local function save_lease(lease)
  redis.call('HSET', key('leases'), lease.holder, cjson.encode(lease))
end
