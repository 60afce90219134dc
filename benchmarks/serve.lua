-- The clients of serve.py. Each of wrk's threads has one connection, and a file of requests with a
-- line "path body" for each. A unit is one request, or an event with its answer.
--
-- Arguments: the files' prefix, the number of threads, the requests in a unit, the most units for a
-- thread, the units a second over all threads (0 for no limit), and "even" or "random" gaps.
local ffi = require("ffi")
ffi.cdef [[
  typedef struct { long seconds, nanoseconds; } moment;
  int clock_gettime(int clock, moment* time);
  int clock_nanosleep(int clock, int flags, const moment* time, moment* left);
  int prctl(int option, unsigned long value);
]]
local MONOTONIC, ABSOLUTE, SET_TIMER_SLACK = 1, 1, 29
local moment = ffi.new("moment")

local function now()
  ffi.C.clock_gettime(MONOTONIC, moment)
  return tonumber(moment.seconds) + tonumber(moment.nanoseconds) / 1e9
end

local function sleep_until(time)
  moment.seconds, moment.nanoseconds = math.floor(time), time % 1 * 1e9
  ffi.C.clock_nanosleep(MONOTONIC, ABSOLUTE, moment, nil)
end

local threads, start = {}, nil

function setup(thread)
  -- Late enough for every thread to be ready.
  start = start or now() + 0.9
  thread:set("number", #threads)
  thread:set("first", start)
  table.insert(threads, thread)
end

local requests, sent, per_unit, most, gap, is_even, due = {}, 0

function init(args)
  for line in io.lines(args[1] .. number) do
    table.insert(requests, wrk.format("POST", line:match("%S+"), nil, line:match(" (.*)")))
  end
  local count, rate = tonumber(args[2]), tonumber(args[5])
  per_unit, most, is_even = tonumber(args[3]), tonumber(args[4]), args[6] == "even"
  gap = rate > 0 and count / rate or 0
  due, last, units, latencies = first + gap * number / count, first, 0, {}
  math.randomseed(number + 1)
  ffi.C.prctl(SET_TIMER_SLACK, 1)
end

-- wrk tries this once before the first thread starts.
local is_trial = true

function request()
  local may_wait = number > 0 or not is_trial
  is_trial = false
  if may_wait and sent % per_unit == 0 and (gap > 0 or sent == 0) then sleep_until(due) end
  return requests[sent % #requests + 1]
end

function response()
  sent = sent + 1
  if sent % per_unit > 0 then return end
  last, units = now(), units + 1
  if gap > 0 then
    -- From when it was due, so that a slow answer counts against those that it holds up.
    table.insert(latencies, last - due)
    due = due + (is_even and gap or -gap * math.log(1 - math.random()))
  end
  if units == most then wrk.thread:stop() end
end

function done(summary)
  local units, last, all, errors = 0, start, {}, summary.errors
  for _, thread in ipairs(threads) do
    units, last = units + thread:get("units"), math.max(last, thread:get("last"))
    for _, latency in ipairs(thread:get("latencies")) do table.insert(all, latency) end
  end
  table.sort(all)
  local function quantile(share) return 1e3 * (all[math.ceil(share * #all)] or 0) end
  print(string.format('{"units": %d, "rate": %f, "median_ms": %f, "p99_ms": %f, "failed": %d}',
    units, units / (last - start), quantile(0.5), quantile(0.99),
    errors.connect + errors.read + errors.write + errors.status + errors.timeout))
end
