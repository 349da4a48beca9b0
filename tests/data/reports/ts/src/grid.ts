interface Cell {
  value: number;
  next?: Cell;
}

type Rule = (x: number) => number;

export function walk(n: number): number {
  let x = 1;
  for (let i = 0; i < n; i++) {
    x = Math.sqrt(x + i) / 3; // hot
  }
  return x;
}

for (let round = 0; round < 30; round++) {
  walk(1e6);
}
