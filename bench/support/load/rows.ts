// Rows in RIoTBench's SenML, with their times left open.
import { citySensors } from '../../../operators/index.js';
import { FreshetError } from '../../../src/platform/errors.js';
import { linePayloads } from '../../../src/tools/feed/payloads.js';

/** As in RIoTBench's SYS sample. */
export const SYS_SENSORS = 788;
const MAX_ROWS = 32 * SYS_SENSORS;

export interface Entry {
  n: string;
  v?: string | number;
  sv?: string;
}

export interface Row {
  entries: Entry[];
  at(time: number): string;
}

function rowOf(line: string): Row {
  const { e: entries } = JSON.parse(line.replace(/^\d+,/, '')) as { e: Entry[] };
  if (!Array.isArray(entries)) throw new TypeError('it has no entries');
  const start = `{"e":${JSON.stringify(entries)},"bt":`;
  return { entries, at: (time) => `${start}${time}}` };
}

export async function generatedRows(): Promise<Row[]> {
  const next = citySensors({ sensors: SYS_SENSORS }).start(1);
  const rows: Row[] = [];
  for (let turn = 0; rows.length < MAX_ROWS; turn++) {
    const message = await next(turn * 10);
    if (message) rows.push(rowOf(Buffer.from(message.payload).toString()));
  }
  return rows;
}

export async function rowsIn(file: string): Promise<Row[]> {
  const rows: Row[] = [];
  const refuse = (problem: string): never => {
    throw new FreshetError(`${file}: ${problem}`);
  };
  for await (const { payload } of linePayloads(file, refuse)) {
    try {
      if (rows.push(rowOf(Buffer.from(payload).toString())) === MAX_ROWS) break;
    } catch {
      refuse(`row ${rows.length + 1} is not RIoTBench's SenML, {"e": […]}`);
    }
  }
  return rows.length > 0 ? rows : refuse('it has no rows');
}
