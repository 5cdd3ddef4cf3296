// Adds up vitest's reports in a folder. A skipped test counts as failed, and so does a step that failed with no test to blame.
import { readdirSync, readFileSync } from 'node:fs';
import { join, parse } from 'node:path';

const folder = process.argv[2];
const files = readdirSync(folder).map(parse);

const tests = files
  .filter(({ ext }) => ext === '.json')
  .flatMap(({ base, name: step }) =>
    JSON.parse(readFileSync(join(folder, base), 'utf8')).testResults.flatMap(({ assertionResults }) =>
      assertionResults.map((test) => ({ step, ...test })),
    ),
  );
const passed = tests.filter(({ status }) => status === 'passed');
const failed = tests.filter(({ status }) => status !== 'passed');
const brokenSteps = files.filter(
  ({ ext, name }) => ext === '.failed' && !failed.some(({ step }) => step === name),
);

for (const { step, status, fullName } of failed) console.log(`${status}, in ${step}: ${fullName}`);
for (const { name } of brokenSteps) console.log(`failed: ${name}`);

const failures = failed.length + brokenSteps.length;
console.log(`${passed.length} passed, ${failures} failed`);
process.exitCode = failures === 0 && passed.length > 0 ? 0 : 1;
