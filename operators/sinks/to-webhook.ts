import { hash } from 'node:crypto';
import { declarePart, z, type Delivery, type OptionsOf, type SinkSpec } from 'freshet';
import { Endpoint, httpUrl } from './http.js';
import { mapping, orRejected, toJson, withId, type Mapping } from './mapping.js';
import { readSetting, secret, setting } from './settings.js';
import { simulatedWriter } from './simulated.js';

export const declaration = declarePart({
  name: 'toWebhook',
  summary: 'Sends each result in an HTTP request, with an `Idempotency-Key` that a repeat shares.',
  options: z.strictObject({
    url: setting.describe('The address: text, `{ env: NAME }` or `{ file: PATH }`'),
    method: z.enum(['POST', 'PUT', 'PATCH']).default('POST').describe('The HTTP method'),
    token: secret.optional().describe('A bearer token: `{ env: NAME }` or `{ file: PATH }`'),
    headers: z.record(z.string(), setting).default({}).describe('More headers, each given as `url` is'),
    body: mapping
      .optional()
      .describe(
        '`(value, { id, now }) => body`. Text and bytes go as they are, the rest as JSON. Default: the result with its `id`',
      ),
    batch: z
      .int()
      .min(1)
      .max(10_000)
      .optional()
      .describe('Send a JSON array of the results that are ready, up to this many'),
    timeoutMs: z.int().positive().default(10_000).describe('A request that takes longer is sent again'),
  }),
});

type Options<T> = Omit<OptionsOf<typeof declaration>, 'body'> & { body?: Mapping<T, unknown> };

export function toWebhook<T>(options: Options<T>) {
  return declaration.sink(options, (o): SinkSpec<T> => {
    if (typeof o.url === 'string') httpUrl(o.url);
    const { body } = options;
    const bodyOf = (delivery: Delivery<T>): unknown =>
      body ? orRejected('body() failed', () => body(delivery.value, delivery)) : withId(delivery);

    return {
      maxBatch: o.batch ?? 1,
      timeoutMs: o.timeoutMs,
      async open(ctx) {
        if (ctx.simulated)
          return simulatedWriter(ctx, 'the webhook', (each) => ({ id: each.id, body: bodyOf(each) }));
        await endpointOf(o);
        return {
          async write(batch, signal) {
            // Read again each time, so that correcting or rotating a secret's file needs no restart.
            const endpoint = await endpointOf(o);
            for (const group of o.batch ? [batch] : batch.map((delivery) => [delivery])) {
              const bodies = group.map(bodyOf);
              const { content, type } = encode(o.batch ? bodies : bodies[0]);
              // Ids are unique only within a step, and may hold what a header cannot.
              const key = hash('sha256', JSON.stringify([ctx.topology, ctx.step, group.map(({ id }) => id)]));
              await endpoint.send(content, { 'content-type': type, 'idempotency-key': key }, signal);
            }
          },
        };
      },
    };
  });
}

async function endpointOf(o: z.output<typeof declaration.options>): Promise<Endpoint> {
  const url = httpUrl(await readSetting(o.url));
  // Many services put the password in the path or the query.
  const secrets = [...url.pathname.split('/'), ...url.searchParams.values()];
  const headers: Record<string, string> = {};
  for (const [name, given] of Object.entries(o.headers)) {
    headers[name] = await readSetting(given);
    if (typeof given !== 'string') secrets.push(headers[name]);
  }
  if (o.token) headers.authorization = `Bearer ${await readSetting(o.token)}`;
  return new Endpoint({ service: 'the webhook', url, method: o.method, headers, secrets });
}

function encode(body: unknown): { content: string | Uint8Array; type: string } {
  if (typeof body === 'string') return { content: body, type: 'text/plain; charset=utf-8' };
  if (body instanceof Uint8Array) return { content: body, type: 'application/octet-stream' };
  return { content: toJson(body), type: 'application/json' };
}
