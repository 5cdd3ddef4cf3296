import { readFileSync } from 'node:fs';
import { shared } from './basics.js';

/** What an independent implementation found in the `SYS` or `TAXI` sample. */
export const expectedOf = (dataset) =>
  JSON.parse(readFileSync(shared('riotbench/expected.json'), 'utf8'))[dataset];

export const linesOf = (dataset) =>
  readFileSync(shared(expectedOf(dataset).file), 'utf8')
    .trim()
    .split('\n');

/** A sample's rows, read without the product's parser. */
export function rowsOf(dataset) {
  const { idField } = expectedOf(dataset);
  return linesOf(dataset).map((line) => {
    const { e, bt } = JSON.parse(line.slice(line.indexOf(',') + 1));
    const values = Object.fromEntries(e.map(({ n, v, sv }) => [n, sv ?? Number(v)]));
    return { sensor: values[idField], time: bt, values };
  });
}
