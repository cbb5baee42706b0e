-- A data set is a blob with a record. It expires, except while an unfinished job needs it.

local function pin_dataset(dataset)
  redis.call('HINCRBY', key('blob', dataset), 'jobs', 1)
  redis.call('PERSIST', key('blob', dataset))
end

local function unpin_dataset(dataset)
  local blob = key('blob', dataset)
  local retention = redis.call('HGET', blob, 'retention')
  if retention and redis.call('HINCRBY', blob, 'jobs', -1) == 0 then expire_in(blob, retention) end
end

function operations.finish_dataset(args)
  if not keep(args.draft) then return false end
  local blob = key('blob', args.draft.blob)
  redis.call('HSET', blob, 'record', args.record, 'retention', args.retention)
  expire_in(blob, args.retention)
  return true
end

function operations.get_dataset(args)
  return redis.call('HGET', key('blob', args.dataset), 'record')
end
