// Runs a vendor's payload codec, by the LoRa Alliance's Payload Codec API (TS013).
import { createContext, Script } from 'node:vm';
import { decodeText, Rejection } from 'freshet';
import { resultJson } from 'freshet/formats';
import { isRecord } from '../sinks/mapping.js';
import type { Uplink } from './uplink.js';

const TIMEOUT_MS = 1_000;

export interface CodecInput {
  bytes: number[];
  fPort: number;
  recvTime: Date;
}

export interface CodecOutput {
  data?: unknown;
  warnings?: string[];
  errors?: string[];
}

export type DecodeUplink = (input: CodecInput) => CodecOutput;

/** A `decodeUplink` function, or the text or bytes of a script that defines one. */
export type Codec = DecodeUplink | string | Uint8Array;

/** Evaluates to a script's decoder. `Decoder` is the older form of The Things Network, and `Decode` of ChirpStack. */
const FIND_DECODER = `(
  typeof decodeUplink === 'function' ? decodeUplink :
  module.exports.decodeUplink ?? (
  typeof Decoder === 'function' ? (input) => ({ data: Decoder(input.bytes, input.fPort) }) :
  typeof Decode === 'function' ? (input) => ({ data: Decode(input.fPort, input.bytes, {}) }) :
  undefined))`;
/** The input is rebuilt inside the script's context, or `instanceof Array` and `instanceof Date` would be false. */
const CALL_DECODER = `${FIND_DECODER}({
  bytes: [...freshetInput.bytes], fPort: freshetInput.fPort, recvTime: new Date(+freshetInput.recvTime), variables: {} })`;

const SILENT_CONSOLE = { log() {}, info() {}, debug() {}, warn() {}, error() {} };

/** Errors from a script's context are no instances of this context's `Error`. */
const messageOf = (error: unknown): string => (error as Error | undefined)?.message ?? String(error);

/**
 * A script runs in a new context for each uplink, as on a network server. Vendors' scripts rely on that: they assign to
 * undeclared variables, and collect their results in global objects.
 */
export function decoderOf(codec: Codec): DecodeUplink {
  if (typeof codec === 'function') return codec;
  const source = typeof codec === 'string' ? codec : decodeText(codec);
  let script: Script;
  function evaluate(expression: Script, freshetInput?: CodecInput): unknown {
    const exports = {};
    const context = createContext({
      Buffer,
      console: { ...SILENT_CONSOLE },
      module: { exports },
      exports,
      freshetInput,
    });
    script.runInContext(context, { timeout: TIMEOUT_MS });
    return expression.runInContext(context, { timeout: TIMEOUT_MS });
  }
  try {
    script = new Script(source.replace(/^export (?=function|const|let|var)/gm, ''), { filename: 'codec' });
    if (typeof evaluate(new Script(FIND_DECODER)) !== 'function')
      throw new Error('it defines no function decodeUplink');
  } catch (error) {
    throw new Error(`the codec's script cannot be used: ${messageOf(error)}`, { cause: error });
  }
  const call = new Script(CALL_DECODER);
  return (input) => evaluate(call, input) as CodecOutput;
}

const listOf = (messages: unknown): string[] =>
  [messages ?? []]
    .flat()
    .filter(Boolean)
    .map((each) => (typeof each === 'string' ? each : JSON.stringify(each)));

/** Returns the data as plain JSON. Throws `Rejection` if the codec fails or reports errors. */
export function runCodec(
  decode: DecodeUplink,
  { bytes, fPort, time }: Uplink,
): { data: unknown; warnings: string[] } {
  let output: unknown;
  try {
    output = decode({ bytes: [...bytes], fPort, recvTime: new Date(time) });
  } catch (error) {
    throw new Rejection(`the codec failed on port ${fPort}: ${messageOf(error)}`);
  }
  const { data, warnings, errors } = isRecord(output) ? output : ({} as Record<string, unknown>);
  const problems = listOf(errors);
  if (problems.length > 0) throw new Rejection(`the codec refused the frame: ${problems.join('; ')}`);
  if (typeof data !== 'object' || data === null)
    throw new Rejection(`the codec returned no data for port ${fPort}`);
  return { data: JSON.parse(resultJson(data, undefined)), warnings: listOf(warnings) };
}
