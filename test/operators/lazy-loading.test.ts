import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { ROOT } from '../support/basics.js';

const { dependencies } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));

/** Runs each piece of code in turn in one new process, and gives the dependencies that each one loaded. */
function loadedBy(pieces) {
  // The debugger hears of every script, however it was loaded.
  const script = `
    import { Session } from 'node:inspector';
    const session = new Session();
    const loaded = [[]];
    session.connect();
    session.on('Debugger.scriptParsed', ({ params }) => loaded.at(-1).push(params.url));
    session.post('Debugger.enable');
    const parts = await import('freshet/operators');
    const { testOperator } = await import('freshet/testing');
    ${pieces.map((piece) => `${piece}; loaded.push([]);`).join('\n')}
    console.log(JSON.stringify(loaded));`;
  const output = execFileSync(process.execPath, ['--input-type=module', '--eval', script], { cwd: ROOT });
  const seen = new Set();
  return JSON.parse(output.toString())
    .slice(0, -1)
    .map((urls) =>
      Object.keys(dependencies).filter(
        (name) =>
          !seen.has(name) && urls.some((url) => url.includes(`/node_modules/${name}/`)) && seen.add(name),
      ),
    );
}

it('loads a library only for the operator that is in use', () => {
  const expected = {
    'await testOperator(parts.kalman())': ['msgpackr', 'tinyqueue'],
    'parts.compressImage(), parts.xmlParse(), parts.toPostgres({ table: "t" })': [],
    'await testOperator(parts.encrypt())': [],
    'await testOperator(parts.csvParse())': ['papaparse'],
    'parts.parsePayload(`{"ts":1699999800,"a":1}`, { now: 17e11 })': [],
    'parts.parsePayload(`{"ts":"2023-11-14T22:10:00Z","a":1}`, { now: 17e11 })': ['luxon'],
    'parts.parsePayload(Uint8Array.of(0x80), { now: 17e11 })': ['cborg'],
    'await testOperator(parts.xmlParse())': ['fast-xml-parser'],
    'await testOperator(parts.sparkplugParse())': ['@bufbuild/protobuf'],
    'await testOperator(parts.zip())': ['fflate'],
    'await testOperator(parts.spectrum())': ['fft.js'],
    'await testOperator(parts.regressionTrain())': ['ml-matrix'],
    'await testOperator(parts.compressImage())': ['sharp'],
  };
  const pieces = Object.keys(expected);
  expect(Object.fromEntries(loadedBy(pieces).map((names, i) => [pieces[i], names]))).toEqual(expected);
});
