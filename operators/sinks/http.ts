import { Rejection, RetryLater } from 'freshet';

const MAX_RETRY_AFTER_MS = 3_600_000;
const DEFAULT_RETRY_AFTER_MS = 5_000;
const MAX_ANSWER_BYTES = 65_536;
const MAX_QUOTED_LENGTH = 300;
/** Shorter secrets are not redacted, since they would match ordinary text in the response. */
const MIN_SECRET_LENGTH = 4;

/** Statuses that point to the configuration or an outage, so the write is retried. The engine detects a single bad result. */
const CURABLE: Record<number, string> = {
  401: 'the credentials were refused',
  402: 'the account is out of credit',
  403: 'the credentials do not allow this',
  404: 'not found',
  405: 'the method is not allowed',
  407: 'a proxy wants credentials',
  408: 'it timed out',
  // A server gives this status to a repeated `Idempotency-Key` while the first request is still running.
  409: 'it is busy with an earlier attempt, or in conflict',
  410: 'the address is gone',
  415: 'the content type is not accepted',
  421: 'the request reached the wrong server',
  423: 'it is locked',
  425: 'too early',
  426: 'it wants another protocol',
  431: 'the headers are too large',
};

/** How Go, nginx and Apache explain the 400 with which a TLS port answers plain HTTP. */
const WANTS_TLS = /\bHTTP\b.*\b(HTTPS|SSL)\b/;

export interface EndpointSettings {
  /** The service's name in error messages. */
  service: string;
  url: URL;
  method?: string;
  headers: Record<string, string>;
  /** Secrets to redact from any response that is quoted. */
  secrets: string[];
}

/** The text stays out of the message, since a webhook's address is often its password. */
export function httpUrl(text: string): URL {
  if (/^https?:\/\//i.test(text) && URL.canParse(text)) return new URL(text);
  throw new Error('the url must start with http:// or https://');
}

export function basicAuthorization(username: string, password: string): string {
  return `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}`;
}

/** Sends requests to one address, and turns each failure into what the engine should do about it. */
export class Endpoint {
  private readonly url: URL;
  private readonly headers = new Headers();
  private readonly secrets: string[];

  constructor(private readonly settings: EndpointSettings) {
    this.url = new URL(settings.url);
    const [username, password] = [
      decodeURIComponent(this.url.username),
      decodeURIComponent(this.url.password),
    ];
    if (username || password) this.headers.set('authorization', basicAuthorization(username, password));
    this.url.username = this.url.password = '';
    for (const [name, value] of Object.entries(settings.headers)) {
      try {
        this.headers.set(name, value);
      } catch {
        // The original message quotes the value.
        throw new Error(`the header "${name}" has a character that HTTP does not allow`);
      }
    }
    const credential = this.headers.get('authorization')?.split(' ').at(-1) ?? '';
    this.secrets = [...settings.secrets, password, credential]
      .filter((text) => text.length >= MIN_SECRET_LENGTH)
      .sort((a, b) => b.length - a.length);
  }

  async send(body: string | Uint8Array, more: Record<string, string>, signal: AbortSignal): Promise<void> {
    const who = `${this.settings.service} at ${this.url.origin}`;
    const headers = new Headers(more);
    for (const [name, value] of this.headers) headers.set(name, value);
    const method = this.settings.method ?? 'POST';
    // Following a redirect would hand the credentials to another address, or turn the write into a GET.
    const request = { method, headers, body: body as BodyInit, redirect: 'manual', signal } as const;
    const response = await fetch(this.url, request).catch((error: unknown) => {
      throw new Error(`cannot reach ${who}: ${this.quote(causeOf(error))}`);
    });
    const answer = await startOfBody(response);
    if (response.ok) return;

    const { status } = response;
    if (status < 400)
      throw new Error(`${who} answered ${status}, a redirect: give the final address as the url`);
    if (status === 400 && this.url.protocol === 'http:' && WANTS_TLS.test(this.quote(answer)))
      throw new Error(`${who} expects TLS: start the url with https://`);
    const message = [`${who} answered ${status}`, CURABLE[status], this.quote(answer)]
      .filter(Boolean)
      .join(': ');
    const afterMs = retryAfterMs(response.headers) ?? (status === 429 ? DEFAULT_RETRY_AFTER_MS : undefined);
    if (afterMs !== undefined) throw new RetryLater(message, afterMs);
    throw status >= 500 || status in CURABLE ? new Error(message) : new Rejection(message);
  }

  private quote(text: string): string {
    const hidden = this.secrets.reduce((rest, each) => rest.replaceAll(each, '***'), text);
    return hidden.replace(/\s+/g, ' ').trim().slice(0, MAX_QUOTED_LENGTH);
  }
}

/** `fetch` says only "fetch failed", and keeps the reason inside. */
function causeOf(error: unknown): string {
  if (error instanceof AggregateError) return causeOf(error.errors[0]);
  if (!(error instanceof Error)) return String(error);
  return error.cause ? causeOf(error.cause) : error.message;
}

/** Reading a short body to its end lets the connection be used again. */
async function startOfBody({ body }: Response): Promise<string> {
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  try {
    for await (const chunk of (body ?? []) as AsyncIterable<Uint8Array>) {
      chunks.push(chunk);
      if ((bytes += chunk.length) > MAX_ANSWER_BYTES) break;
    }
  } catch {
    // The status has already said whether the write worked.
  }
  return Buffer.concat(chunks).toString();
}

function retryAfterMs(headers: Headers): number | undefined {
  const text = headers.get('retry-after') ?? '';
  // A date is compared with the server's own clock, since a gateway's may be far off.
  const now = Date.parse(headers.get('date') ?? '') || Date.now();
  const ms = /^\d+(\.\d+)?$/.test(text) ? Number(text) * 1000 : Date.parse(text) - now;
  // At least a second, or a server that says 0 would be called in a tight loop.
  return Number.isNaN(ms) ? undefined : Math.min(Math.max(ms, 1000), MAX_RETRY_AFTER_MS);
}
