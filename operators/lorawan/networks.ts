// The JSON events of The Things Stack, and of ChirpStack 3 and 4. All of them may leave out a field that is zero.
import { Rejection, z } from 'freshet';
import { quote } from 'freshet/formats';
import { isRecord } from '../sinks/mapping.js';
import { strongerSignal, type Uplink } from './uplink.js';

/** An event that holds no measurement. */
export interface OtherEvent {
  dropped: string;
  warning?: string;
}

export type NetworkEvent = (Omit<Uplink, 'frameId' | 'time'> & { time?: number }) | OtherEvent;

const optional = <T extends z.ZodType>(schema: T) =>
  schema.nullish().transform((value) => value ?? undefined);
const text = optional(z.string());
const number = optional(z.number());
const count = z
  .int()
  .min(0)
  .nullish()
  .transform((value) => value ?? 0);
const time = optional(z.iso.datetime({ offset: true }).transform(Date.parse));
const bytes = z
  .base64()
  .nullish()
  .transform((value) => Buffer.from(value ?? '', 'base64'));
/** ChirpStack 3 writes an EUI in hex or in base64, depending on its marshaler. */
const eui = z
  .string()
  .regex(/^([\da-f]{16}|[a-z\d+/]{11}=)$/i, 'expected an EUI of 8 bytes')
  .transform((id) => (id.endsWith('=') ? Buffer.from(id, 'base64').toString('hex') : id.toLowerCase()));

const thingsStackUplink = z.object({
  end_device_ids: z.object({
    device_id: z.string(),
    dev_eui: optional(eui),
    application_ids: optional(z.object({ application_id: text })),
  }),
  received_at: time,
  uplink_message: z.object({
    received_at: time,
    f_port: count,
    f_cnt: count,
    frm_payload: bytes,
    decoded_payload: z.unknown().optional(),
    app_s_key: z.unknown().optional(),
    rx_metadata: optional(
      z.array(
        z.object({
          gateway_ids: optional(z.object({ gateway_id: text })),
          rssi: number,
          channel_rssi: number,
          snr: number,
        }),
      ),
    ),
    settings: optional(
      z.object({ data_rate: optional(z.object({ lora: optional(z.object({ spreading_factor: number })) })) }),
    ),
    version_ids: optional(z.object({ model_id: text })),
  }),
});

const chirpStackDevice = z.object({ deviceName: text, applicationName: text, deviceProfileName: text });
const lora = optional(z.object({ spreadingFactor: number }));

const chirpStackEvent = z.object({
  deviceInfo: chirpStackDevice.extend({ devEui: eui }),
  time,
  fPort: count,
  fCnt: count,
  data: bytes,
  object: z.unknown().optional(),
  rxInfo: optional(
    z.array(
      z.object({ gatewayId: text, gatewayID: optional(eui), rssi: number, snr: number, loRaSNR: number }),
    ),
  ),
  txInfo: optional(
    z.object({
      modulation: z.union([z.object({ lora }), z.string().transform(() => undefined)]).optional(),
      loRaModulationInfo: lora,
    }),
  ),
  margin: number,
  batteryLevel: number,
  batteryLevelUnavailable: optional(z.boolean()),
  externalPowerSource: optional(z.boolean()),
});

/** By the last level of ChirpStack's topic. */
const CHIRPSTACK_OTHERS = new Map(
  Object.entries({
    join: 'join',
    ack: 'downlink',
    txack: 'downlink',
    location: 'other event',
    integration: 'other event',
  }),
);
const DOWNLINK_COMMAND = /\/(down\/push|down\/replace|command\/down|tx)$/;

/** Throws `Rejection` unless `body` is an event of a known network. */
export function readEvent(topic: string, body: unknown): NetworkEvent {
  if (isRecord(body)) {
    if ('end_device_ids' in body) return fromThingsStack(body);
    if (DOWNLINK_COMMAND.test(topic)) return { dropped: 'downlink' };
    if ('deviceInfo' in body) return fromChirpStack(topic, body);
    if ('devEUI' in body) return fromChirpStack(topic, asVersion4(body));
    if ('phyPayload' in body)
      throw new Rejection("this is a gateway's encrypted frame: read the application's topics");
  }
  throw new Rejection('payload is no event of The Things Stack or ChirpStack');
}

function checked<T extends z.ZodType>(schema: T, body: unknown): z.output<T> {
  const result = schema.safeParse(body);
  if (result.success) return result.data;
  const { path, message } = result.error.issues[0]!;
  throw new Rejection(`the event's ${path.join('.')} is wrong: ${message}`);
}

function named(fields: Record<string, string | undefined>): Record<string, string> {
  return Object.fromEntries(Object.entries(fields).filter((entry): entry is [string, string] => !!entry[1]));
}

function best<T extends { rssi?: number }>(receptions: T[] = []): T | undefined {
  return receptions.length > 0 ? receptions.reduce(strongerSignal) : undefined;
}

function fromThingsStack(body: Record<string, unknown>): NetworkEvent {
  if ('join_accept' in body) return { dropped: 'join' };
  if (!('uplink_message' in body)) {
    return {
      dropped: Object.keys(body).some((key) => key.startsWith('downlink')) ? 'downlink' : 'other event',
    };
  }
  const { end_device_ids: ids, received_at, uplink_message: up } = checked(thingsStackUplink, body);
  if (up.app_s_key)
    throw new Rejection('the payload is still encrypted: turn off "skip payload crypto" for this device');
  const application = ids.application_ids?.application_id;
  const receptions = up.rx_metadata?.map(({ gateway_ids, rssi, channel_rssi, snr = 0 }) => ({
    gateway: gateway_ids?.gateway_id,
    rssi: rssi ?? channel_rssi,
    snr,
  }));
  return {
    sensor: ids.dev_eui ?? `${application ?? ''}/${ids.device_id}`,
    time: up.received_at ?? received_at,
    frameCounter: up.f_cnt,
    fPort: up.f_port,
    bytes: up.frm_payload,
    decoded: up.decoded_payload ?? undefined,
    ...best(receptions),
    spreadingFactor: up.settings?.data_rate?.lora?.spreading_factor,
    fields: named({ device: ids.device_id, application, profile: up.version_ids?.model_id }),
  };
}

function asVersion4(body: Record<string, unknown>): Record<string, unknown> {
  const { devEUI, publishedAt, object, objectJSON } = body;
  try {
    const decoded: unknown = typeof objectJSON === 'string' && objectJSON ? JSON.parse(objectJSON) : object;
    return { ...body, deviceInfo: { ...body, devEui: devEUI }, time: publishedAt, object: decoded };
  } catch {
    throw new Rejection("the event's objectJSON is not JSON");
  }
}

function fromChirpStack(topic: string, body: Record<string, unknown>): NetworkEvent {
  const type = topic.slice(topic.lastIndexOf('/') + 1);
  const dropped = CHIRPSTACK_OTHERS.get(type);
  if (dropped) return { dropped };
  const { deviceInfo: device, rxInfo, txInfo, ...event } = checked(chirpStackEvent, body);
  const sensor = device.devEui;
  if (type === 'log' || type === 'error') {
    return {
      dropped: 'network log',
      warning: `the network says of ${sensor}: ${quote(String(body.description ?? body.error))}`,
    };
  }
  const fields = named({
    device: device.deviceName,
    application: device.applicationName,
    profile: device.deviceProfileName,
  });
  if (type === 'status') {
    const hasBattery = !event.batteryLevelUnavailable && !event.externalPowerSource;
    const battery = hasBattery ? (event.batteryLevel ?? 0) : undefined;
    return {
      sensor,
      time: event.time,
      fPort: 0,
      bytes: event.data,
      battery,
      margin: event.margin ?? 0,
      fields,
    };
  }
  if (type !== 'up' && !('fPort' in body)) throw new Rejection(`unknown type of event: ${quote(type)}`);
  const receptions = rxInfo?.map(({ gatewayId, gatewayID, rssi, snr, loRaSNR }) => ({
    gateway: gatewayId ?? gatewayID,
    rssi,
    snr: snr ?? loRaSNR ?? 0,
  }));
  return {
    sensor,
    time: event.time,
    frameCounter: event.fCnt,
    fPort: event.fPort,
    bytes: event.data,
    decoded: event.object ?? undefined,
    ...best(receptions),
    spreadingFactor: (txInfo?.modulation?.lora ?? txInfo?.loRaModulationInfo)?.spreadingFactor,
    fields,
  };
}
