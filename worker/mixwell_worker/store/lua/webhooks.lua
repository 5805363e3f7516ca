-- Takes a webhook that is due and hides it for a while, so that a sender that dies only delays it.
function operations.claim_webhook()
  local id = redis.call('ZRANGE', key('webhooks'), '-inf', now, 'BYSCORE', 'LIMIT', 0, 1)[1]
  if not id then return {} end
  redis.call('ZADD', key('webhooks'), now + args.hide, id)
  local attempts = redis.call('HINCRBY', key('webhook', id), 'attempts', 1)
  local fields = redis.call('HMGET', key('webhook', id), 'notice', 'status', 'ended', 'kind')
  reply[#reply + 1] = fields[1]
  return {job = id, attempts = attempts, status = fields[2], ended = tonumber(fields[3]), kind = fields[4]}
end

function operations.record_webhook_attempt()
  if args.state == 'pending' then
    redis.call('ZADD', key('webhooks'), 'XX', now + args.retry_in, args.id)
  else
    redis.call('ZREM', key('webhooks'), args.id)
    redis.call('DEL', key('webhook', args.id))
    redis.call('HINCRBY', key('totals'), 'webhooks_' .. args.state, 1)
  end
  local job = load(args.id)
  if job then
    job.webhook = {state = args.state, attempts = args.attempts}
    save(job)
  end
  return {}
end
