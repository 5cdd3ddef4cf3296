// One row of a file as a message of its own: a comment that holds the file's layout, then the row.
//
//   # freshet-csv 1 {"line":4,"delimiter":";","names":["time","t"],"traits":[["dmy"],[","]]}
//   01/02/2024 10:00;4,5
import { z } from 'zod';
import { Rejection } from '../../platform/errors.js';
import { MAX_NAME_LENGTH } from '../limits.js';
import { TRAITS } from './cells.js';
import type { Layout } from './layout.js';
import type { CsvLine, CsvSplitter } from './split.js';

const MARK = '# freshet-csv 1 ';

const texts = z.array(z.string().max(MAX_NAME_LENGTH));
const schema = z.object({
  line: z.int(),
  delimiter: z.string().length(1),
  names: texts,
  units: texts.optional(),
  traits: z.array(z.array(z.enum(TRAITS)).max(TRAITS.length)),
});

export function toRowMessage(layout: Layout, { number, cells }: CsvLine): string {
  const quoted = (cell: string): string =>
    /["\n]/.test(cell) || cell.includes(layout.delimiter) ? `"${cell.replaceAll('"', '""')}"` : cell;
  return `${MARK}${JSON.stringify({ line: number, ...layout })}\n${cells.map(quoted).join(layout.delimiter)}`;
}

/** `undefined` if `text` is ordinary CSV. */
export function fromRowMessage(text: string, split: CsvSplitter): [Layout, CsvLine[]] | undefined {
  if (!text.startsWith(MARK)) return undefined;
  const [comment = ''] = text.split('\n', 1);
  let given;
  try {
    given = schema.parse(JSON.parse(comment.slice(MARK.length)));
  } catch {
    throw new Rejection('the layout in its first line is damaged');
  }
  const { line, ...layout } = given;
  return [
    layout,
    split(text.slice(comment.length + 1), { delimiter: layout.delimiter, firstLine: line }).lines,
  ];
}
