-- Runs in traces, which use the frame pointer for data, and in coroutines and C calls.
-- It avoids the % operator, whose helper in the interpreter has a wrong table.
local function produce()
    for round = 1, 1000 do
        local sum, words = 0, {}
        for i = 1, 20000 do
            sum = sum + math.sin(i) * 7
        end
        for i = 1, 50 do
            words[i] = tostring(sum + i)
        end
        table.sort(words, function(a, b) return a > b end)
        coroutine.yield(round)
    end
end

for _ in coroutine.wrap(produce) do
end
