const { hash, step } = require("./lib.js");

function walk(n) {
  let x = 1;
  for (let i = 0; i < n; i++) {
    x = step(x);
  }
  return x;
}

function text(n) {
  const rows = [];
  for (let i = 0; i < n; i++) rows.push({ id: i });
  return JSON.stringify(rows).length;
}

for (let round = 0; round < 20; round++) {
  hash(2e6);
  walk(1e6);
  text(5e4);
}
