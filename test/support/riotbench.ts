import { readFileSync } from 'node:fs';
import { shared } from './basics.js';

type Dataset = 'SYS' | 'TAXI';

interface Expected {
  file: string;
  idField: string;
  [figure: string]: unknown;
}

interface Pack {
  bt: number;
  e: { n: string; v?: string; sv?: string }[];
}

/** What an independent implementation found in the `SYS` or `TAXI` sample. */
export const expectedOf = (dataset: Dataset): Expected =>
  (JSON.parse(readFileSync(shared('riotbench/expected.json'), 'utf8')) as Record<Dataset, Expected>)[dataset];

export const linesOf = (dataset: Dataset): string[] =>
  readFileSync(shared(expectedOf(dataset).file), 'utf8')
    .trim()
    .split('\n');

/** A sample's rows, read without the product's parser. */
export function rowsOf(dataset: Dataset) {
  const { idField } = expectedOf(dataset);
  return linesOf(dataset).map((line) => {
    const { e, bt } = JSON.parse(line.slice(line.indexOf(',') + 1)) as Pack;
    const values = Object.fromEntries(e.map(({ n, v, sv }) => [n, sv ?? Number(v)]));
    return { sensor: values[idField], time: bt, values };
  });
}
