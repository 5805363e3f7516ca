-- Opening the store. `store` holds its `id`; the `blob_url` and `marker` of its blob store, unless blobs are in
-- Redis; and `migrating` or `moving` while jobs are between formats or blobs between places.

local setup = {}
local format = tonumber(redis.call('GET', key('format')) or 0)

function setup.describe()
  local id, blob_url, marker, migrating, moving =
    unpack(redis.call('HMGET', key('store'), 'id', 'blob_url', 'marker', 'migrating', 'moving'))
  return {
    id = id, format = format, blob_url = blob_url, marker = marker or '',
    migrating = migrating ~= false, moving = moving ~= false,
  }
end

-- The commands among `args.commands` that this user may not run.
function setup.denied_commands()
  local denied = {}
  for _, command in ipairs(args.commands) do
    local known, allowed = pcall(redis.acl_check_cmd, unpack(command))
    if not (known and allowed) then denied[command[1]] = true end
  end
  return {denied = denied}
end

-- Writes nothing to a store that is open already.
function setup.open()
  if format == 1 then
    -- These are rebuilt as jobs are migrated. The new format number stops processes of the older release.
    for _, name in ipairs({'leases', 'ready', 'processes', 'calls', 'used_bytes', 'unfinished', 'statuses'}) do
      redis.call('UNLINK', key(name))
    end
    redis.call('HSET', key('store'), 'migrating', 1)
  end
  redis.call('HSETNX', key('store'), 'id', args.id)
  if format ~= args.format then redis.call('SET', key('format'), args.format) end
  return setup.describe()
end

-- The first marker wins, so processes that were given different places cannot both go on.
function setup.set_blob_store()
  if redis.call('HSETNX', key('store'), 'marker', args.new_marker) == 1 then
    redis.call('HSET', key('store'), 'moving', 1)
    add_reference(args.new_marker)
  end
  if setup.describe().marker == args.new_marker then redis.call('HSET', key('store'), 'blob_url', args.blob_url) end
  return setup.describe()
end

function setup.end_step()
  redis.call('HDEL', key('store'), args.step)
  return setup.describe()
end

-- Replaces a job of format 1, whose streams and data were lists of chunks in Redis.
function operations.migrate_job()
  local job, data = load(args.job.id), ARGV[3 + #args.fields]
  if not job or job.format ~= 1 then return {imported = false} end
  data = sent_data(job, data)
  local obstacle = check_import(job, data)
  if obstacle then return obstacle end
  for _, name in ipairs(redis.call('HKEYS', key('job', job.id, 'streams'))) do
    redis.call('UNLINK', key('job', job.id, 'stream', name))
  end
  redis.call('UNLINK', key('job', job.id, 'streams'))
  if redis.call('HINCRBY', key('data_users'), job.data, -1) <= 0 then
    redis.call('HDEL', key('data_users'), job.data)
    redis.call('UNLINK', key('data', job.data))
  end
  job.share = 1
  return import(job, data)
end

local function dispatch(name)
  if format > args.format then return {refused = 'newer-format'} end
  if setup[name] then return setup[name]() end
  local store = setup.describe()
  local is_between = format < args.format or ((store.migrating or store.moving) and not args.opening)
  if store.id ~= args.store or store.marker ~= args.marker or is_between then return {refused = 'not-open'} end
  return operations[name]()
end

local answer = dispatch(ARGV[1])
answer.now = now
reply[1] = cjson.encode(answer)
return reply
