-- The order of work. Between owners it is fair queueing: the one that has used the least CPU goes first. An
-- owner's own jobs are in a multilevel feedback queue: those that have used little CPU go first, so small jobs
-- never wait for long ones. Within a level the oldest goes first, except in the last, which is round-robin.

-- Only running a job shows whether it is short. So in level 0, a small one that has yet to run passes the others,
-- unless they are so much older, which keeps a flood from holding them up. A large request or table takes
-- longer than a slice to build into a model.
local HEAD_START = 2000
local SMALL_RECORD_BYTES, SMALL_DATA_BYTES = 2^15, 2^18
local LEVEL_ENDS = {300, 1500, 8000}
local LEVEL_WIDTH = 1e13
local LOOK_AHEAD = 100 -- The owners, and the jobs of each, that a search of the queue considers.

local function level_of(job)
  for index, level_end in ipairs(LEVEL_ENDS) do
    if job.spent < level_end then return index - 1 end
  end
  return #LEVEL_ENDS
end

local function score_of(job)
  local level = level_of(job)
  if level == #LEVEL_ENDS then return level * LEVEL_WIDTH + job.served end
  local is_small = job.fixed_bytes <= SMALL_RECORD_BYTES and job.data_bytes <= SMALL_DATA_BYTES
  return level * LEVEL_WIDTH + job.created + (is_small and job.spent == 0 and 0 or HEAD_START)
end

local function cpu_of(owner)
  return tonumber(redis.call('HGET', key('cpu'), owner) or 0)
end

local function cpu_floor()
  return tonumber(redis.call('GET', key('cpu_floor')) or 0)
end

-- The floor follows the least CPU time among the owners that have work.
local function raise_cpu_floor(owner)
  local least_waiting = tonumber(redis.call('ZRANGE', key('ready'), 0, 0, 'WITHSCORES')[2]) or math.huge
  local least = math.min(cpu_of(owner), least_waiting)
  if least > cpu_floor() then redis.call('SET', key('cpu_floor'), least) end
end

local function update_queue(job)
  if exists('job', job.id, 'ready') then
    redis.call('ZADD', key('ready', job.owner), score_of(job), job.id)
  else
    redis.call('ZREM', key('ready', job.owner), job.id)
  end
  if not exists('ready', job.owner) then return redis.call('ZREM', key('ready'), job.owner) end
  -- An owner that was idle starts at the floor, so that it cannot save up time and then hold the others up.
  if cpu_of(job.owner) < cpu_floor() then redis.call('HSET', key('cpu'), job.owner, cpu_floor()) end
  redis.call('ZADD', key('ready'), cpu_of(job.owner), job.owner)
end

-- The first true value that `test` gives for the id of a waiting job, in order of priority.
local function search_queue(test)
  for _, owner in ipairs(redis.call('ZRANGE', key('ready'), 0, LOOK_AHEAD - 1)) do
    for _, id in ipairs(redis.call('ZRANGE', key('ready', owner), 0, LOOK_AHEAD - 1)) do
      local found = test(id)
      if found then return found end
    end
  end
end

-- How many Celery messages to publish so that there is one for each unit that could start.
local function wakeups_needed()
  local processes, units = redis.call('ZCARD', key('processes')), 0
  search_queue(function(id)
    units = units + redis.call('LLEN', key('job', id, 'ready'))
    return units >= processes
  end)
  return math.max(0, math.min(units, processes) - redis.call('LLEN', key('celery', 'wakeups')))
end

-- Whether an owner has so many new jobs that some must wait for others' first slices.
local function is_crowded(owner)
  return redis.call('ZCOUNT', key('ready', owner), '-inf', now) >= math.max(1, redis.call('ZCARD', key('processes')))
end

-- Whether a process should leave its job for another. Changing jobs may mean compiling, so it does so at once
-- only for a job of a lower level or one ahead in level 0, and otherwise when its quantum is spent.
local function should_yield(job)
  local level = level_of(job)
  local behind = redis.call('ZRANGE', key('ready'), '-inf', '(' .. cpu_of(job.owner), 'BYSCORE', 'LIMIT', 0, LOOK_AHEAD)
  for _, owner in ipairs(behind) do
    local shorter = redis.call('ZCOUNT', key('ready', owner), '-inf', math.max(1, level) * LEVEL_WIDTH)
    if args.quantum_spent or shorter > 0 then return true end
  end
  if level == #LEVEL_ENDS and args.quantum_spent then level = level + 1 end
  local bound = level == 0 and score_of(job) - 1 or level * LEVEL_WIDTH
  local ahead = redis.call('ZRANGE', key('ready', job.owner), '-inf', bound, 'BYSCORE', 'LIMIT', 0, 2)
  return #ahead > 1 or (#ahead == 1 and ahead[1] ~= job.id)
end
