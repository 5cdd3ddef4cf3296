// `npm run bench -- SUITE …` runs bench/SUITE/main.ts, which reads the remaining arguments itself.
const SUITES = [
  'speed',
  'parsing',
  'faults',
  'soak',
  'placement',
  'live-placement',
  'selection',
  'scaling',
  'riot',
  'vibration',
  'cluster',
  'serve',
  'dashboard',
];

const [first] = process.argv.slice(2);
const suite = first === undefined || first.startsWith('-') ? 'speed' : process.argv.splice(2, 1)[0]!;

if (SUITES.includes(suite)) {
  await import(`./${suite}/main.js`);
} else {
  console.error(`There is no benchmark "${suite}". Choose from: ${SUITES.join(', ')}`);
  process.exitCode = 2;
}
