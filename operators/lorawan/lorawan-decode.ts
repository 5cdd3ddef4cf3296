import { declarePart, emitEach, type OperatorSpec, type OptionsOf, Rejection, z } from 'freshet';
import { checkDepth, quote, readPlain, timeFrame } from 'freshet/formats';
import type { Reading } from '../reading.js';
import { type Codec, decoderOf, runCodec } from './codec.js';
import type { Uplink } from './uplink.js';

const codec = z.custom<Codec>(
  (given) => typeof given === 'function' || typeof given === 'string' || given instanceof Uint8Array,
  'expected a decodeUplink function, or the text or bytes of its script',
);

export const declaration = declarePart({
  name: 'lorawanDecode',
  summary: "Turns each uplink into readings, with a vendor's codec or from the network's decoded payload.",
  options: z.strictObject({
    codec: codec
      .optional()
      .describe(
        "A `decodeUplink` function, or the text or bytes of its script. Default: the network's decoded payload",
      ),
    codecs: z
      .record(z.string(), codec)
      .optional()
      .describe('Codecs by DevEUI, device name or profile, which come before `codec`'),
    signal: z
      .boolean()
      .default(true)
      .describe('Also emit the signal figures and the frame counter, as `lora.*`'),
  }),
});

type Figure = [
  name: 'battery' | 'rssi' | 'snr' | 'spreadingFactor' | 'frameCounter' | 'margin',
  unit?: string,
];

const SIGNAL: Figure[] = [
  ['rssi', 'dBm'],
  ['snr', 'dB'],
  ['spreadingFactor'],
  ['frameCounter'],
  ['margin', 'dB'],
];

export function lorawanDecode(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(options, ({ codec, codecs = {}, signal }): OperatorSpec<Uplink, Reading> => {
    const fallback = codec === undefined ? undefined : decoderOf(codec);
    const decoders = new Map(
      Object.entries(codecs).map(([name, each]) => [euiOrName(name), decoderOf(each)]),
    );
    const figures: Figure[] = [...(signal ? SIGNAL : []), ['battery', '%']];

    function dataOf(uplink: Uplink, warn: (message: string) => void): unknown {
      const { sensor, fields, fPort, bytes, decoded } = uplink;
      if (fPort === 0) return decoded ?? {};
      const decode =
        [sensor, fields.device, fields.profile]
          .map((name) => name && decoders.get(euiOrName(name)))
          .find(Boolean) || fallback;
      if (!decode) {
        if (decoded !== undefined || bytes.length === 0) return decoded ?? {};
        throw new Rejection(
          `the network sent no decoded payload, and there is no codec for ${quote(fields.device ?? sensor)}`,
        );
      }
      const { data, warnings } = runCodec(decode, uplink);
      for (const warning of warnings) warn(`the codec warns of ${sensor}: ${warning}`);
      return data;
    }

    return {
      implementations: {
        codec: (context) =>
          emitEach((uplink, emit) => {
            const { sensor, time, gateway } = uplink;
            const fields = gateway === undefined ? uplink.fields : { ...uplink.fields, gateway };
            const value = dataOf(uplink, (message) => context.warn(message));
            checkNesting(value, 1);
            const readings = readPlain({ value, nameOf: (key) => key }, timeFrame({ now: time })).flat();
            for (const [name, unit] of figures) {
              const figure = uplink[name];
              if (figure !== undefined)
                readings.push({ name: `lora.${name}`, value: figure, time, ...(unit && { unit }) });
            }
            if (readings.length === 0) context.drop('no readings');
            for (const reading of readings) emit({ sensor, ...reading, fields });
          }),
      },
    };
  });
}

/** Consoles and labels show a DevEUI in either case. */
const euiOrName = (name: string): string => (/^[\da-f]{16}$/i.test(name) ? name.toLowerCase() : name);

function checkNesting(value: unknown, depth: number): void {
  if (typeof value !== 'object' || value === null) return;
  checkDepth(depth);
  for (const inner of Object.values(value)) checkNesting(inner, depth + 1);
}
