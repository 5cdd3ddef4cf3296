import { type Layout, timeReader } from '../../formats/csv/layout.js';
import { toRowMessage } from '../../formats/csv/row-message.js';
import type { CsvLine } from '../../formats/csv/split.js';
import { timeFrame } from '../../formats/time.js';
import { numberOrText } from '../../formats/values.js';
import { FreshetError, Rejection } from '../../platform/errors.js';
import { MAX_PACKET_BYTES } from '../../transport/mqtt/packets.js';
import { readingsInRow, type RowOptions } from '../csv-readings.js';
import { type InputOptions, nameOf, openInput } from '../input-file.js';
import { readWhole } from '../read-whole.js';
import { fromRecordingLine, isRecordingHeader } from './recording.js';

/** A payload to feed. Only a recorded payload has a topic. It has a time too, as a row of CSV may. */
export interface Payload {
  payload: Uint8Array | string;
  topic?: string;
  time?: number;
}

export interface PayloadOptions extends InputOptions, Omit<RowOptions, 'now'> {
  /** The form in which the rows of CSV are sent. Default `csv`. */
  rows?: 'csv' | 'json';
  onHint?: (hint: string) => void;
}

/** The lines of a file that are not blank, the rows of a table, or the messages of a recording. */
export async function* linePayloads(
  file: string,
  onBad: (problem: string) => void,
  options: PayloadOptions = {},
): AsyncGenerator<Payload> {
  const input = await openInput(file, options.rows ? { readAs: 'csv', ...options } : options, onBad);
  if (input.layout) {
    const columns = input.layout.names.filter(Boolean).join(', ');
    if (!options.rows)
      options.onHint?.(
        `${nameOf(file)} is CSV with the columns ${columns}: its rows are sent for csvParse. For senmlParse or rowParse, add --rows json`,
      );
    yield* rowPayloads(input.layout, input.rows, onBad, options);
    return;
  }
  if (input.notTable) options.onHint?.(`${nameOf(file)} is sent line by line. As CSV, ${input.notTable}`);
  let isRecording = false;
  for await (const { number, text, truncated } of input.lines) {
    if (truncated) onBad(`line ${number} is over 16 MB long: to send a file as one payload, add --whole`);
    else if (text.trim() === '') continue;
    else if (isRecordingHeader(text)) isRecording = true;
    else if (!isRecording) yield { payload: text };
    else {
      const recorded = fromRecordingLine(text);
      if (recorded) yield recorded;
      else onBad(`line ${number} of the recording is damaged`);
    }
  }
}

async function* rowPayloads(
  layout: Layout,
  rows: AsyncIterable<CsvLine>,
  onBad: (problem: string) => void,
  options: PayloadOptions,
): AsyncGenerator<Payload> {
  for await (const row of rows) {
    const onArrival = { ...options, now: Date.now() };
    let time: number | undefined;
    let json: string | undefined;
    try {
      time = timeReader(layout, timeFrame(onArrival)).timeOf(row);
      if (time === onArrival.now) time = undefined;
      if (options.rows === 'json') {
        const values = readingsInRow(layout, row, onArrival).map(({ name, value }) => {
          // `1.10` may be an id, so it goes as text. The parsers read any other such text as a number.
          const cell = row.cells[layout.names.indexOf(name)]!;
          return [name, cell !== String(value) && numberOrText(cell) === value ? cell : value] as const;
        });
        json = JSON.stringify({ time: time && new Date(time), ...Object.fromEntries(values) });
      }
    } catch (error) {
      if (!(error instanceof Rejection)) throw error;
      // As CSV the row is sent all the same, since csvParse may have the option that reads it.
      if (options.rows === 'json') {
        onBad(`line ${row.number}: ${error.message}`);
        continue;
      }
    }
    yield { payload: json ?? toRowMessage(layout, row), time };
  }
}

async function* wholePayload(file: string): AsyncGenerator<Payload> {
  const payload = await readWhole(file, MAX_PACKET_BYTES);
  if (payload.length > MAX_PACKET_BYTES)
    throw new FreshetError(`${file} is over 256 MB, too large for one payload`);
  yield { payload };
}

export const payloadsIn = (
  file: string,
  whole: boolean,
  onBad: (problem: string) => void,
  options?: PayloadOptions,
): AsyncGenerator<Payload> => (whole ? wholePayload(file) : linePayloads(file, onBad, options));
