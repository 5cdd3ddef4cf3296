import { FreshetError } from '../../platform/errors.js';
import { readLines } from '../../platform/text.js';
import { MAX_PACKET_BYTES } from '../../transport/mqtt/packets.js';
import { readWhole } from '../read-whole.js';
import { fromRecordingLine, isRecordingHeader } from './recording.js';

/** A payload to feed. Only a recorded payload has a topic and a time. */
export interface Payload {
  payload: Uint8Array | string;
  topic?: string;
  time?: number;
}

/** The lines of a file that are not blank, or the messages of a recording. */
export async function* linePayloads(file: string, onBad: (problem: string) => void): AsyncGenerator<Payload> {
  let isRecording = false;
  for await (const { number, text, truncated } of readLines(file)) {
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
): AsyncGenerator<Payload> => (whole ? wholePayload(file) : linePayloads(file, onBad));
