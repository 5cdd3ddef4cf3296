import { type Deferred, deferred } from '../platform/async.js';
import { decodeInPlace, encode } from '../platform/codec.js';
import { FreshetError, messageOf } from '../platform/errors.js';
import type { Endpoint, Peer } from './endpoint.js';
import { StreamReceiver, StreamSender } from './stream.js';

const WINDOW_SEGMENTS = 16;

type Methods<Api> = { [Name in keyof Api]: (argument: never) => unknown };
type ArgumentOf<Method> = Method extends (argument: infer Argument) => unknown ? Argument : never;
type ResultOf<Method> = Method extends (argument: never) => infer Result ? Awaited<Result> : never;

type Envelope =
  { method: string; argument: unknown; call?: number } | { reply: number; result?: unknown; error?: string };

export class ConnectionClosed extends FreshetError {}

/** Calls between two processes, each made once and in order for as long as the connection is open. */
export class RpcConnection<Remote extends Methods<Remote>> {
  private readonly sender: StreamSender;
  private readonly receiver: StreamReceiver;
  private readonly calls = new Map<number, Deferred<unknown>>();
  private outbox: Envelope[] = [];
  private lastCall = 0;
  private closed = false;

  /** Both sides give the same `id`, and never use it again. */
  constructor(
    endpoint: Endpoint,
    private readonly peer: Peer,
    id: string,
    private readonly local: object,
  ) {
    this.sender = new StreamSender(endpoint, peer, `${id}${peer.incarnation}`, WINDOW_SEGMENTS, () =>
      this.outbox.length > 0 ? { bytes: encode(this.outbox.splice(0)) } : undefined,
    );
    this.receiver = new StreamReceiver(endpoint, peer, `${id}${endpoint.self.incarnation}`, (bytes) => {
      for (const envelope of decodeInPlace<Envelope[]>(bytes)) if (!this.closed) this.receive(envelope);
    });
  }

  notify<Name extends keyof Remote & string>(method: Name, argument: ArgumentOf<Remote[Name]>): void {
    this.post({ method, argument });
  }

  call<Name extends keyof Remote & string>(
    method: Name,
    argument: ArgumentOf<Remote[Name]>,
  ): Promise<ResultOf<Remote[Name]>> {
    if (this.closed) return Promise.reject(this.closedError());
    const pending = deferred<unknown>();
    this.calls.set(++this.lastCall, pending);
    this.post({ method, argument, call: this.lastCall });
    return pending.promise as Promise<ResultOf<Remote[Name]>>;
  }

  close(): void {
    this.closed = true;
    this.outbox = [];
    this.sender.close();
    this.receiver.close();
    for (const pending of this.calls.values()) pending.reject(this.closedError());
    this.calls.clear();
  }

  private closedError(): Error {
    return new ConnectionClosed(`lost touch with ${this.peer.address}`);
  }

  private post(envelope: Envelope): void {
    if (this.closed) return;
    this.outbox.push(envelope);
    this.sender.wake();
  }

  private receive(envelope: Envelope): void {
    if ('reply' in envelope) {
      const pending = this.calls.get(envelope.reply);
      this.calls.delete(envelope.reply);
      if (envelope.error === undefined) pending?.resolve(envelope.result);
      else pending?.reject(new FreshetError(envelope.error));
      return;
    }
    const { method, argument, call } = envelope;
    const invoke = (): unknown =>
      (this.local as Record<string, (argument: unknown) => unknown>)[method]!(argument);
    if (call === undefined) return void invoke();
    new Promise((resolve) => resolve(invoke())).then(
      (result) => this.post({ reply: call, result }),
      (error: unknown) => this.post({ reply: call, error: messageOf(error) }),
    );
  }
}
