function work(n) {
  let t = 0;
  for (let i = 0; i < n; i++)
    t = (t * 31 + i) % 1000003;
  return t;
}
console.log(work(60000000));
