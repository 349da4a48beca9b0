function mix(x) {
  return (Math.imul(x, 31) ^ (x >>> 3)) % 1000003;
}

exports.hash = function hash(n) {
  let h = 1;
  for (let i = 0; i < n; i++) {
    h = mix(h) + (i % 7);
  }
  return h;
};
exports.step = function step(x) {
  return Math.sqrt(x + 2) / 3;
};
