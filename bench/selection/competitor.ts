// Another program, which takes a given share of one core until its parent goes.
const PERIOD_MS = 10;
/** The most CPU time that the program makes up for after being kept waiting. */
const MAX_DEBT_MS = 50;

const share = Number(process.argv[2]);
const usedMs = (): number => {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1_000;
};

let [target, last] = [usedMs(), performance.now()];
setInterval(() => {
  const now = performance.now();
  target = Math.min(target + share * (now - last), usedMs() + MAX_DEBT_MS);
  last = now;
  while (usedMs() < target);
}, PERIOD_MS);

process.on('disconnect', () => process.exit());
process.send!('ready');
