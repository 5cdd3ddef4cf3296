import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { declarePart, z, type Delivery, type OptionsOf, type Sink, type SinkSpec } from 'freshet';
import type { Reading, Row } from '../reading.js';
import { basicAuthorization, Endpoint, httpUrl } from './http.js';
import { lineOf, type InfluxPoint } from './line-protocol.js';
import { mapping, orRejected, type Mapping } from './mapping.js';
import { readSetting, secret, setting } from './settings.js';
import { simulatedWriter } from './simulated.js';

/** Below this, compressing saves less than a packet. */
const GZIP_FROM_LENGTH = 1_400;

export const declaration = declarePart({
  name: 'toInflux',
  summary: 'Writes points to InfluxDB in line protocol. A repeated point overwrites itself.',
  options: z
    .strictObject({
      url: setting.describe("The server's address: text, `{ env: NAME }` or `{ file: PATH }`"),
      database: z.string().min(1).optional().describe('Write to this database, with the 1.x API'),
      retentionPolicy: z.string().min(1).optional().describe("With `database`. Default: the database's own"),
      username: z.string().min(1).optional().describe('With `database`'),
      password: secret.optional().describe('With `username`: `{ env: NAME }` or `{ file: PATH }`'),
      bucket: z.string().min(1).optional().describe('Write to this bucket, with the 2.x API'),
      org: z.string().min(1).optional().describe("The bucket's organisation"),
      token: secret.optional().describe('An API token: `{ env: NAME }` or `{ file: PATH }`'),
      measurement: z
        .string()
        .min(1)
        .default('readings')
        .describe('Where readings and rows go, without `point`'),
      point: mapping
        .optional()
        .describe(
          '`(value, { id, now }) => ({ measurement, tags, fields, time })`. Readings and rows need none',
        ),
    })
    .refine((o) => !o.database !== !o.bucket, 'give either database (1.x) or bucket (2.x)')
    .refine((o) => !o.bucket === !o.org, 'bucket and org go together')
    .refine((o) => !o.username === !o.password, 'username and password go together'),
});

type Options = Omit<OptionsOf<typeof declaration>, 'point'>;

export function toInflux<T>(options: Options & { point: Mapping<T, InfluxPoint> }): Sink<T>;
export function toInflux(options: Options): Sink<Reading | Row>;
export function toInflux<T>(options: Options & { point?: Mapping<T, InfluxPoint> }): Sink<T> {
  return declaration.sink(options, (o): SinkSpec<T> => {
    if (typeof o.url === 'string') httpUrl(o.url);
    const { point = (value) => pointOf(value as Reading | Row, o.measurement) } = options;
    const encode = (delivery: Delivery<T>): string =>
      orRejected('not a point for InfluxDB', () => {
        const given = point(delivery.value, delivery);
        const time = given.time ?? delivery.now;
        // A window's revisions must land on one point, even if one of them was caused at the window's start.
        const isWindow = given.time !== undefined && 'revision' in Object(delivery.value);
        return lineOf(given, time === delivery.now && !isWindow ? delivery.arrival : time);
      });

    return {
      maxBatch: 5_000,
      async open(ctx) {
        if (ctx.simulated)
          return simulatedWriter(ctx, 'InfluxDB', (each) => ({ id: each.id, line: encode(each) }));
        await endpointOf(o);
        return {
          // A partial write and a body that is too large are both a `Rejection`, so the engine splits the
          // batch. The points that were stored the first time are then written again, to no effect.
          async write(batch, signal) {
            const lines = batch.map(encode).join('\n');
            const headers = { 'content-type': 'text/plain; charset=utf-8' };
            const endpoint = await endpointOf(o);
            if (lines.length < GZIP_FROM_LENGTH) return endpoint.send(lines, headers, signal);
            return endpoint.send(
              await promisify(gzip)(lines),
              { ...headers, 'content-encoding': 'gzip' },
              signal,
            );
          },
        };
      },
    };
  });
}

function pointOf(value: Reading | Row, measurement: string): InfluxPoint {
  const { sensor, time } = value;
  // A forecast is a reading that also has `values`.
  if (!('name' in value)) return { measurement, tags: { sensor }, fields: value.values, time };
  return { measurement, tags: { ...value.fields, sensor }, fields: { [value.name]: value.value }, time };
}

async function endpointOf(o: z.output<typeof declaration.options>): Promise<Endpoint> {
  const url = httpUrl(await readSetting(o.url));
  url.pathname = url.pathname.replace(/\/?$/, o.bucket ? '/api/v2/write' : '/write');
  const query = o.bucket
    ? { org: o.org, bucket: o.bucket, precision: 'us' }
    : { db: o.database, rp: o.retentionPolicy, precision: 'u' };
  for (const [name, value] of Object.entries(query)) if (value) url.searchParams.set(name, value);

  const password = o.password ? await readSetting(o.password) : '';
  const headers: Record<string, string> = {};
  if (o.username) headers.authorization = basicAuthorization(o.username, password);
  if (o.token) headers.authorization = `Token ${await readSetting(o.token)}`;
  return new Endpoint({ service: 'InfluxDB', url, headers, secrets: [password] });
}
