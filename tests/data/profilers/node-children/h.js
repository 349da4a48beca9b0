function grow() {
  const a = [];
  for (let i = 0; i < 100000; i++) a.push({ i });
  return a;
}
globalThis.kept = grow();
if (!process.send) require("child_process").fork(__filename);
