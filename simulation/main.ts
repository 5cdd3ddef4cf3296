// `npm run simulate -- SEED` traces one trial, and `npm run simulate -- FIRST LAST` tries a range of seeds.
import { messageOf } from '../src/platform/errors.js';
import { runTrial } from './trial/trial.js';

const [first = NaN, last = first] = process.argv.slice(2).map(Number);
if (!Number.isInteger(first) || !Number.isInteger(last) || last < first) {
  console.error('usage: npm run simulate -- SEED [LAST_SEED]');
  process.exit(2);
}

let failures = 0;
for (let seed = first; seed <= last; seed++) {
  await runTrial(seed, first === last ? console.log : undefined).catch((error: unknown) => {
    failures++;
    console.log(messageOf(error));
  });
}
console.log(`${failures} of ${last - first + 1} seeds failed`);
process.exitCode = failures > 0 ? 1 : 0;
