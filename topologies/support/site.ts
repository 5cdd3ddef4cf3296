// ETL's optional files. The environment names them, and they are read on the node that runs the step.
import { decodeText, type Operator } from 'freshet';
import { annotate, bloomFilter, type Row } from 'freshet/operators';
import { readFile } from 'node:fs/promises';
import { identity, type OperatorFunction } from 'rxjs';

async function idsIn(file: string): Promise<string[]> {
  const bytes = await readFile(file);
  let lines: string[];
  try {
    lines = decodeText(bytes).split(/[\r\n]/);
  } catch (cause) {
    throw new Error(`${file} is not valid text: save it as UTF-8`, { cause });
  }
  const ids = lines.map((line) => line.trim()).filter(Boolean);
  if (ids.length === 0) throw new Error(`${file} lists no sensor`);
  return ids;
}

/** Passes the sensors listed in `FRESHET_ALLOW`, one a line. Without it, all pass. */
export function knownSensors(): Operator<Row, Row> | OperatorFunction<Row, Row> {
  const file = process.env.FRESHET_ALLOW;
  return file ? bloomFilter({ members: () => idsIn(file), falsePositiveRate: 1e-6 }) : identity;
}

/** Adds each sensor's columns from the CSV file `FRESHET_LOOKUP`, if there is one. */
export function sensorDetails(): Operator<Row, Row> | OperatorFunction<Row, Row> {
  const { FRESHET_LOOKUP: file, FRESHET_LOOKUP_COLUMNS: columns } = process.env;
  return file ? annotate({ file, columns: columns ? columns.split(',') : undefined }) : identity;
}
