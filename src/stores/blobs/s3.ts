import { createHash } from 'node:crypto';
import { backoffMs, pause, systemClock } from '../../platform/clock.js';
import { FreshetError, messageOf, Rejection } from '../../platform/errors.js';
import type { DatedBlobStore } from '../blob-store.js';
import { nameOfPath, pathOfName, pathOfPrefix } from './names.js';
import { accessTo, DEFAULT_REGION, type BucketLocation } from './s3-settings.js';

const WRITE_ATTEMPTS = 5;
const PERMANENT_ERRORS = [
  'KeyTooLongError',
  'EntityTooLarge',
  'ExistingObjectIsDirectory',
  'ExistingObjectIsFile',
  'XMinioInvalidObjectName',
  'XMinioObjectExistsAsDirectory',
  'InvalidObjectName',
];

interface Call {
  method: 'GET' | 'PUT' | 'DELETE';
  /** What follows the bucket's address. */
  target: string;
  body?: Uint8Array | string;
  headers?: Record<string, string>;
  signal: AbortSignal | undefined;
}

interface Reply {
  ok: boolean;
  status: number;
  body: Buffer;
  /** S3's name for a failure, such as `NoSuchKey`. */
  code?: string;
  /** SeaweedFS keeps real folders, and serves one as an empty object with an empty tag. */
  isFolder: boolean;
}

/** Stores each blob as an object, on any server with S3's API. The caller must retry through an outage. */
export class S3BlobStore implements DatedBlobStore {
  private readonly keyPrefix: string;

  constructor(private readonly location: BucketLocation) {
    this.keyPrefix = pathOfPrefix(location.prefix);
  }

  async put(name: string, bytes: Uint8Array, signal?: AbortSignal): Promise<void> {
    this.check(await this.write({ method: 'PUT', target: this.targetOf(name), body: bytes, signal }));
  }

  async putIfAbsent(name: string, bytes: Uint8Array, signal?: AbortSignal): Promise<boolean> {
    const headers = { 'if-none-match': '*' };
    const reply = await this.write({
      method: 'PUT',
      target: this.targetOf(name),
      body: bytes,
      headers,
      signal,
    });
    return reply.status !== 412 && this.check(reply).ok;
  }

  async get(name: string, signal?: AbortSignal): Promise<Uint8Array | undefined> {
    const reply = await this.send({ method: 'GET', target: this.targetOf(name), signal });
    return isAbsent(reply) || reply.isFolder ? undefined : this.check(reply).body;
  }

  async list(prefix: string, signal?: AbortSignal): Promise<string[]> {
    return [...(await this.writeTimes(prefix, signal)).keys()].sort();
  }

  async writeTimes(prefix: string, signal?: AbortSignal): Promise<Map<string, number>> {
    const query = `?list-type=2&prefix=${encodeURIComponent(this.keyPrefix + pathOfPrefix(prefix))}`;
    const times = new Map<string, number>();
    for (let target = query; ;) {
      const reply = await this.send({ method: 'GET', target, signal });
      if (isAbsent(reply)) return times;
      const page = this.check(reply).body.toString();
      // Read as an empty listing, a proxy's own page would hide every checkpoint.
      if (!page.includes('</ListBucketResult>'))
        throw this.failure('the answer is not a listing of a bucket');
      for (const object of page.split('<Contents>')) {
        const [key] = textsOf('Key', object);
        const name = key && nameOfPath(key.slice(this.keyPrefix.length));
        if (name?.startsWith(prefix)) times.set(name, Date.parse(textsOf('LastModified', object)[0] ?? ''));
      }
      if (textsOf('IsTruncated', page)[0] !== 'true') return times;
      const [token] = textsOf('NextContinuationToken', page);
      if (!token) throw this.failure('the server does not support ListObjectsV2');
      target = `${query}&continuation-token=${encodeURIComponent(token)}`;
    }
  }

  async delete(name: string, signal?: AbortSignal): Promise<void> {
    const reply = await this.send({ method: 'DELETE', target: this.targetOf(name), signal });
    if (!isAbsent(reply)) this.check(reply);
  }

  private targetOf(name: string): string {
    return `/${(this.keyPrefix + pathOfName(name)).split('/').map(encodeURIComponent).join('/')}`;
  }

  private async write(call: Call): Promise<Reply> {
    for (let attempt = 1; ; attempt++) {
      const reply = await this.send(call);
      if (reply.status === 500) await this.refuseFolder(call);
      if (attempt === WRITE_ATTEMPTS) return reply;
      if (reply.code === 'NoSuchBucket') await this.createBucket(call.signal);
      else if (reply.code === 'ConditionalRequestConflict')
        await pause(systemClock, backoffMs(attempt), call.signal);
      else return reply;
    }
  }

  /** SeaweedFS reports a write onto a folder as an internal error, which callers would retry for ever. */
  private async refuseFolder({ target, signal }: Call): Promise<void> {
    const { isFolder } = await this.send({ method: 'GET', target, signal });
    if (isFolder) throw new Rejection('this server cannot make one name both a blob and a folder of blobs');
  }

  private async createBucket(signal: AbortSignal | undefined): Promise<void> {
    const { region } = await accessTo(this.location);
    const constraint = `<LocationConstraint>${region}</LocationConstraint>`;
    const body =
      region === DEFAULT_REGION ? '' : `<CreateBucketConfiguration>${constraint}</CreateBucketConfiguration>`;
    const reply = await this.send({ method: 'PUT', target: '', body, signal });
    // A conflict means that another writer has just made it.
    if (!reply.ok && reply.status !== 409) throw this.failure(`cannot create the bucket: ${describe(reply)}`);
  }

  private async send({ method, target, body, headers, signal }: Call): Promise<Reply> {
    const { AwsV4Signer } = await import('aws4fetch');
    try {
      const { address, ...credentials } = await accessTo(this.location);
      const digest = createHash('sha256')
        .update(body ?? '')
        .digest('hex');
      const signed = await new AwsV4Signer({
        ...credentials,
        service: 's3',
        method,
        url: address + target,
        headers: { ...headers, 'x-amz-content-sha256': digest },
      }).sign();
      const response = await fetch(signed.url, {
        method,
        headers: signed.headers,
        body: body as BodyInit | undefined,
        redirect: 'manual',
        signal,
      });
      const { ok, status } = response;
      const answer = Buffer.from(await response.arrayBuffer());
      const code = ok ? undefined : textsOf('Code', answer.toString())[0];
      return { ok, status, body: answer, code, isFolder: response.headers.get('etag') === '""' };
    } catch (error) {
      throw this.failure(messageOf((error as Error).cause ?? error));
    }
  }

  private check(reply: Reply): Reply {
    if (reply.ok) return reply;
    const failure = this.failure(describe(reply));
    throw PERMANENT_ERRORS.includes(reply.code ?? '') ? new Rejection(failure.message) : failure;
  }

  private failure(cause: string): Error {
    return new FreshetError(`s3://${this.location.bucket}: ${cause}`);
  }
}

/** A bare 404 may come from a wrong endpoint, and says nothing about the blob. */
const isAbsent = ({ code }: Reply): boolean => code === 'NoSuchKey' || code === 'NoSuchBucket';

function describe({ status, code, body }: Reply): string {
  const [message] = textsOf('Message', body.toString());
  return code ? `${code} (HTTP ${status}): ${message?.slice(0, 300) ?? ''}` : `HTTP ${status}`;
}

const ENTITIES: Record<string, string> = { amp: '&', lt: '<', gt: '>', quot: '"', apos: "'" };

/** The text of each element of this name. S3's answers are flat enough to need no parser. */
function textsOf(element: string, xml: string): string[] {
  return Array.from(xml.matchAll(new RegExp(`<${element}>([^<]*)<`, 'g')), ([, text = '']) =>
    text.replace(/&(#?)(\w+);/g, (whole, numeric: string, name: string) =>
      numeric ? String.fromCodePoint(Number(`0${name}`)) : (ENTITIES[name] ?? whole),
    ),
  );
}
