// Gets a node's dead letters to the coordinator. A remote node keeps those of its sources and standalone regions in
// its own checkpoint store first, so that it can do without an uplink. A local node sends its sources' letters at once.
import { type Deferred, deferred, Serial } from '../platform/async.js';
import { backoffMs, type Cancel, type Clock, pause } from '../platform/clock.js';
import { FreshetError, messageOf } from '../platform/errors.js';
import type { CoordinatorApi } from '../protocol/membership.js';
import { lettersIn, selectLetters } from '../stores/checkpoints/letter-reader.js';
import type { CheckpointStore } from '../stores/checkpoints/store.js';
import type { Letter, StoredLetter } from '../api/letter.js';
import { type RpcConnection, ConnectionClosed } from '../transport/rpc.js';

export interface OutboxHost {
  readonly clock: Clock;
  /** Names the list of a node that has no store. */
  readonly list: string;
  /** Absent on a local node. */
  readonly store?: { open(): Promise<CheckpointStore>; ifOpen(): CheckpointStore | undefined };
  coordinator(): RpcConnection<CoordinatorApi> | undefined;
  warn(message: string): void;
}

interface Batch {
  letters: StoredLetter[];
  stored: Deferred<void>;
}

export class LetterOutbox {
  private readonly writes = new Serial();
  private readonly parcels = new Serial();
  /** Letters that come while one write is under way share the next. */
  private batch: Batch | undefined;
  private lastId = 0;
  private life = new AbortController();
  private isForwarding = false;
  private failures = 0;
  private cancelRetry: Cancel | undefined;

  constructor(private readonly host: OutboxHost) {}

  /** For a source's letter. Resolves when it would survive a power cut, and never if the outbox stops first. */
  keep(letter: Letter, maxBytes: number): Promise<void> {
    if (!this.batch) {
      const batch: Batch = (this.batch = { letters: [], stored: deferred() });
      const { signal } = this.life;
      void this.writes.run(() => {
        this.batch = undefined;
        return this.write(batch, maxBytes, signal);
      });
    }
    this.batch.letters.push({ ...letter, id: ++this.lastId });
    return this.batch.stored.promise;
  }

  /** Sends all that the store holds, in the background. */
  forward(): void {
    const { files = [], replayed = [] } = this.host.store?.ifOpen()?.manifest.letters ?? {};
    if (this.isForwarding || files.length + replayed.length === 0 || !this.host.coordinator()) return;
    this.isForwarding = true;
    this.cancelRetry?.();
    this.sendParcel().then(
      () => {
        [this.isForwarding, this.failures] = [false, 0];
        this.forward();
      },
      () => {
        this.isForwarding = false;
        this.cancelRetry = this.host.clock.after(backoffMs(++this.failures), () => this.forward());
      },
    );
  }

  /** Resolves when the coordinator knows of every letter that has been replayed here. */
  async reportReplays(): Promise<void> {
    while (this.host.store?.ifOpen()?.manifest.letters?.replayed.length) await this.sendParcel();
  }

  /** Which of the coordinator's letters have yet to be replayed, here or anywhere else. */
  async stillListed(letters: StoredLetter[]): Promise<StoredLetter[]> {
    await this.reportReplays();
    const ids = letters.map(({ id }) => id);
    const listed = new Set(await this.coordinator().call('listedLetters', ids));
    return letters.filter(({ id }) => listed.has(id));
  }

  /** Gives up on letters that are not stored yet, and resolves when it is no longer using the store. */
  async stop(): Promise<void> {
    this.life.abort();
    this.life = new AbortController();
    this.cancelRetry?.();
    if (this.host.store) await Promise.all([this.writes.run(() => {}), this.parcels.run(() => {})]);
  }

  private coordinator(): RpcConnection<CoordinatorApi> {
    const connection = this.host.coordinator();
    if (!connection) throw new ConnectionClosed('the coordinator is out of reach');
    return connection;
  }

  private async write({ letters, stored }: Batch, maxBytes: number, signal: AbortSignal): Promise<void> {
    const { store, list, clock } = this.host;
    for (let failures = 1; !signal.aborted; failures++) {
      try {
        if (store) await (await store.open()).changeLetters({ added: letters, maxBytes });
        else await this.coordinator().call('collectLetters', { list, letters, evicted: 0, replayed: [] });
        stored.resolve();
        return this.forward();
      } catch (error) {
        if (!(error instanceof ConnectionClosed))
          this.host.warn(`cannot store dead letters: ${messageOf(error)}; trying again`);
        await pause(clock, backoffMs(failures), signal);
      }
    }
  }

  private sendParcel(): Promise<void> {
    return this.parcels.run(async () => {
      const [coordinator, store] = [this.coordinator(), this.host.store!.ifOpen()];
      if (!store?.manifest.letters) throw new FreshetError('the dead letters have been discarded');
      const oldest = await selectLetters(lettersIn(store), {}).next();
      const letters = oldest.done ? [] : oldest.value;
      const { list, evicted, replayed } = store.manifest.letters;
      await coordinator.call('collectLetters', { list, letters, evicted, replayed });
      await store.changeLetters({ removed: letters.map(({ id }) => id), reported: replayed });
    });
  }
}
