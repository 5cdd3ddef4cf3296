import { declarePart, decodeText, emitEach, type OperatorSpec, Rejection, z } from 'freshet';
import { checkSize } from 'freshet/formats';
import type { Message } from '../reading.js';
import type { readEvent } from './networks.js';
import type { Uplink } from './uplink.js';

export const declaration = declarePart({
  name: 'lorawanParse',
  summary: 'Turns the events of The Things Stack and ChirpStack into uplinks, each with its best signal.',
  options: z.strictObject({}),
});

export function lorawanParse() {
  return declaration.operator(undefined, (): OperatorSpec<Message, Uplink> => {
    let read: typeof readEvent;
    return {
      implementations: {
        json: {
          // Building the networks' schemas would slow the start of every other topology.
          load: async () => (read = (await import('./networks.js')).readEvent),
          build: (context) =>
            emitEach((message, emit) => {
              const event = read(message.topic, jsonOf(message.payload));
              if ('dropped' in event) {
                if (event.warning) context.warn(event.warning);
                return context.drop(event.dropped);
              }
              const { time = context.arrival, frameCounter, fPort, bytes, fields } = event;
              // The counter alone is not enough, since it starts again at each join.
              const frameId =
                frameCounter === undefined
                  ? `status:${time}`
                  : `${frameCounter}:${fPort}:${Buffer.from(bytes).toString('hex')}`;
              emit({ ...event, time, frameId, fields: { ...fields, ...message.fields } });
            }),
        },
      },
    };
  });
}

function jsonOf(payload: Uint8Array): unknown {
  checkSize(payload);
  try {
    return JSON.parse(decodeText(payload));
  } catch {
    throw new Rejection(
      'payload is not JSON: if ChirpStack sends protobuf, set its MQTT integration to JSON',
    );
  }
}
