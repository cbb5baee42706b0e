-- The files of this folder are joined into one script. Each call runs one of its operations, atomically.
-- An operation takes a table of arguments, and both they and its result travel as JSON.
local operations = {}

local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6

local function key(...)
  return PREFIX .. table.concat({...}, ':')
end

local function read_hash(name)
  local flat, fields = redis.call('HGETALL', name), {}
  for i = 1, #flat, 2 do fields[flat[i]] = flat[i + 1] end
  return fields
end

local function expire_in(name, seconds)
  redis.call('PEXPIRE', name, math.ceil(seconds * 1000))
end

-- Stop a draft from expiring. Fails if it has already lost chunks in that way.
local function keep(draft)
  local blob = key('blob', draft.blob)
  if redis.call('HLEN', blob) ~= draft.fields then return false end
  redis.call('HSET', blob, 'kept', 1)
  redis.call('PERSIST', blob)
  return true
end

local function delete_blob(blob)
  redis.call('UNLINK', key('blob', blob))
end

function operations.discard_draft(args)
  if redis.call('HEXISTS', key('blob', args.blob), 'kept') == 0 then delete_blob(args.blob) end
  return true
end

function operations.claim_format(args)
  redis.call('SETNX', key('format'), args.format)
  return tonumber(redis.call('GET', key('format')))
end
