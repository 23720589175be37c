// Runs in each of V8's tiers, leaves optimised code now and then, and calls into C++ that allocates.
function count(n, step) {
    if (n < 2)
        return Buffer.allocUnsafeSlow(n + 100).length + step;
    return count(n - 1, step) + count(n - 2, step);
}

function spin(values) {
    return values.map((value) => value * 3).reduce((sum, value) => sum + value, 0);
}

const numbers = Array.from({length: 20000}, (_, index) => index);
for (let round = 0; round < 300; round++) {
    count(12, round % 100 == 99 ? "text" : 1);
    spin(numbers);
    JSON.stringify(numbers.slice(0, 500)).replace(/(\d)\d*,/g, "$1");
}
