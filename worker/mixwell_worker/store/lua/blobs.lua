-- References to blobs, from streams and data. A blob is written first, under a name that a lease or an upload
-- holds, and only that lease or upload can then refer to it. So a blob with no reference and no holder is garbage
-- for good, whatever the clocks say and however late its writer is.

-- An upload that has not ended within this, and a millisecond for each KB, is taken for dead.
local UPLOAD_TTL = 3600000

local function add_reference(blob)
  redis.call('HINCRBY', key('blobs'), blob, 1)
end

local function drop_reference(blob)
  if redis.call('HINCRBY', key('blobs'), blob, -1) > 0 then return end
  redis.call('HDEL', key('blobs'), blob)
  redis.call('SADD', key('garbage'), blob)
end

-- For a name whose holder is gone. The blob may never have been written.
local function abandon(blob)
  if redis.call('HEXISTS', key('blobs'), blob) == 0 then redis.call('SADD', key('garbage'), blob) end
end

local function is_uploading(blob)
  return blob ~= nil and redis.call('ZSCORE', key('uploads'), blob) ~= false
end

function operations.begin_upload()
  redis.call('ZADD', key('uploads'), now + UPLOAD_TTL + math.floor(args.size / 1000), args.blob)
  return {}
end

function operations.end_upload()
  redis.call('ZREM', key('uploads'), args.blob)
  abandon(args.blob)
  return {}
end

-- Of the blobs that a listing found, marks the orphans as garbage. After a dot comes a temporary file's suffix.
function operations.mark_orphans()
  redis.call('ZREMRANGEBYSCORE', key('uploads'), '-inf', now)
  local held = {}
  for _, lease in ipairs(all_leases()) do held[lease.blob] = not lease.lost end
  for _, blob in ipairs(args.blobs) do
    local stem = blob:match('^[^.]*')
    if not held[stem] and not is_uploading(stem) then abandon(blob) end
  end
  return {}
end

function operations.forget_garbage()
  redis.call('SREM', key('garbage'), unpack(args.blobs))
  return {}
end

function operations.claim_sweep()
  if tonumber(redis.call('HGET', key('store'), 'swept') or 0) + args.every > now then return {due = false} end
  redis.call('HSET', key('store'), 'swept', now)
  return {due = true}
end

-- A stream is its segments, a line each (`BLOB OFFSET BYTES WIDTH`), and then its tail, which is in Redis.

local function tail_size(job, name)
  return tonumber(redis.call('HGET', key('job', job.id, 'tails'), name) or 0)
end

local function discard_tail(job, name)
  local size = tail_size(job, name)
  if size == 0 then return end
  job.tail_bytes, job.stream_bytes = job.tail_bytes - size, job.stream_bytes - size
  redis.call('HDEL', key('job', job.id, 'tails'), name)
  redis.call('UNLINK', key('job', job.id, 'tail', name))
end

local function discard_stream(job, name)
  discard_tail(job, name)
  local segments = key('job', job.id, 'segments')
  for blob, size in (redis.call('HGET', segments, name) or ''):gmatch('(%S+) %d+ (%d+) %d+\n') do
    drop_reference(blob)
    job.stream_bytes = job.stream_bytes - tonumber(size)
  end
  redis.call('HDEL', segments, name)
end

local function discard_streams(job)
  for _, index in ipairs({'segments', 'tails'}) do
    for _, name in ipairs(redis.call('HKEYS', key('job', job.id, index))) do discard_stream(job, name) end
  end
end

local function append_segments(job)
  local index = key('job', job.id, 'segments')
  for name, segments in pairs(args.segments or {}) do
    local lines = {redis.call('HGET', index, name) or ''}
    for _, segment in ipairs(segments) do
      lines[#lines + 1] = table.concat(segment, ' ') .. '\n'
      add_reference(segment[1])
      job.stream_bytes = job.stream_bytes + segment[3]
    end
    redis.call('HSET', index, name, table.concat(lines))
  end
end

-- Starts a job with the streams of one that has ended. They share the blobs, so either can be deleted.
local function share_streams(job, source)
  local index = redis.call('HGETALL', key('job', source, 'segments'))
  for place = 1, #index, 2 do
    local name, lines = index[place], index[place + 1]
    if not name:find('^observed/') then -- Each job writes these as it ends.
      redis.call('HSET', key('job', job.id, 'segments'), name, lines)
      for blob, size in lines:gmatch('(%S+) %d+ (%d+) %d+\n') do
        add_reference(blob)
        job.stream_bytes = job.stream_bytes + tonumber(size)
      end
    end
  end
end

-- Whether the tails that a commit copied into its segments are still as it read them.
local function tails_unchanged(job)
  for name, size in pairs(args.flushed) do
    if tail_size(job, name) ~= size then return false end
  end
  return true
end

-- Payloads: what to add to each of `args.tails`.
local function update_streams(job)
  for _, name in ipairs(args.discard) do discard_stream(job, name) end
  for name in pairs(args.flushed) do discard_tail(job, name) end
  append_segments(job)
  for _, name in ipairs(args.tails) do
    local chunk = next_payload()
    redis.call('APPEND', key('job', job.id, 'tail', name), chunk)
    redis.call('HINCRBY', key('job', job.id, 'tails'), name, #chunk)
    job.tail_bytes, job.stream_bytes = job.tail_bytes + #chunk, job.stream_bytes + #chunk
  end
end

-- Data is stored once for all of an owner's jobs: in Redis if it is small, and otherwise as a range of a blob. If it
-- has a `base`, it holds only the rows that follow those of that other data.

local function has_data(job)
  return exists('dataset', job.owner, job.data)
end

-- The data that came with the operation.
local function sent_data(job, content)
  return {content = content, blob = args.data_blob, start = 0, size = args.data_size or job.data_bytes, base = args.data_base}
end

-- The answer to give, if the job's data is neither stored nor at hand.
local function lacks_data(job, data)
  if has_data(job) then return nil end
  if data.base and not exists('dataset', job.owner, data.base) then return {refused = 'not-found'} end
  if not data.content and not is_uploading(data.blob) then return {needs_data = true} end
end

local function part_of_data(job, start, size)
  local content, blob, first = unpack(redis.call('HMGET', key('dataset', job.owner, job.data), 'content', 'blob', 'start'))
  if content then return {content = content:sub(start + 1, start + size), size = size} end
  return {blob = blob, start = (first or 0) + start, size = size}
end

local function attach_data(job, data)
  local name = key('dataset', job.owner, job.data)
  if redis.call('HINCRBY', name, 'users', 1) > 1 then return end
  charge(job.owner, 'bytes', data.size)
  redis.call('HSET', name, 'size', data.size)
  if data.content then
    redis.call('HSET', name, 'content', data.content)
    charge(job.owner, 'redis', data.size)
  else
    redis.call('HSET', name, 'blob', data.blob, 'start', data.start)
    add_reference(data.blob)
  end
  if data.base then
    redis.call('HSET', name, 'base', data.base)
    redis.call('HINCRBY', key('dataset', job.owner, data.base), 'users', 1)
  end
end

local function detach_data(job)
  local name = key('dataset', job.owner, job.data)
  while name and redis.call('HINCRBY', name, 'users', -1) <= 0 do
    local blob, size, base = unpack(redis.call('HMGET', name, 'blob', 'size', 'base'))
    size = size or job.data_bytes
    if blob then drop_reference(blob) else charge(job.owner, 'redis', -size) end
    charge(job.owner, 'bytes', -size)
    redis.call('UNLINK', name)
    name = base and key('dataset', job.owner, base)
  end
end
