-- For wrk: posts one body, and checks every reply. Arguments: the body, then texts that a good reply holds.
local threads = {}

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  wrk.method, wrk.body = "POST", args[1]
  expected, bad = { unpack(args, 2) }, 0
end

function response(status, headers, body)
  local good = status == 200 and not body:find('"isError":true', 1, true)
  for _, text in ipairs(expected) do
    good = good and body:find(text, 1, true)
  end
  if not good then
    bad = bad + 1
  end
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.timeout
  for _, thread in ipairs(threads) do
    failed = failed + thread:get("bad")
  end
  print(string.format("%d %d %d %d", summary.requests, failed, summary.duration, latency:percentile(99)))
end
