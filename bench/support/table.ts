// Tables for benchmark reports.
import { type Estimate, figure } from '../../src/tools/chart.js';

/** The mean, with its standard error. */
export function meanOf(samples: readonly number[]): Required<Estimate> {
  const y = samples.reduce((sum, x) => sum + x, 0) / samples.length;
  const variance = samples.reduce((sum, x) => sum + (x - y) ** 2, 0) / Math.max(1, samples.length - 1);
  return { y, error: Math.sqrt(variance / samples.length) };
}

export type Cell = string | number | Estimate | undefined;

function cellText(cell: Cell): string {
  if (cell === undefined) return '–';
  if (typeof cell === 'string') return cell.replace(/[|\\<]/g, '\\$&').replace(/\p{Cc}/gu, ' ');
  if (typeof cell === 'number') return figure(cell);
  return cell.error ? `${figure(cell.y)} ± ${figure(cell.error)}` : figure(cell.y);
}

/** A table that also lines up as plain text. Columns of figures are aligned to the right. */
export function markdownTable(header: string[], rows: Cell[][]): string {
  const texts = [header, ...rows].map((row) => header.map((_, column) => cellText(row[column])));
  const columns = header.map((_, column) => ({
    width: Math.max(3, ...texts.map((row) => row[column]!.length)),
    isText: rows.every((row) => typeof row[column] === 'string'),
  }));
  const [head, ...body] = texts.map((row) =>
    columns.map(({ width, isText }, column) =>
      isText ? row[column]!.padEnd(width) : row[column]!.padStart(width),
    ),
  );
  const rule = columns.map(({ width, isText }) => (isText ? '' : ':').padStart(width, '-'));
  return [head!, rule, ...body].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}
