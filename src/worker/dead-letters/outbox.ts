// Gets a node's dead letters to the coordinator. A remote node keeps those of its sources and standalone regions in
// its own checkpoint store first, so that it can run without a coordinator. A local node sends its sources' letters at once.
import { type Deferred, deferred, Serial } from '../../platform/async.js';
import { backoffMs, type Cancel, pause } from '../../platform/clock.js';
import { FreshetError, messageOf } from '../../platform/errors.js';
import { randomName } from '../../platform/random.js';
import type { CoordinatorApi } from '../../protocol/membership.js';
import { lettersIn, selectLetters } from '../../stores/checkpoints/letter-reader.js';
import type { Sending } from '../../api/context.js';
import { NO_KEY } from '../../api/keys.js';
import { contentOf, type StoredLetter } from '../../api/letter.js';
import { type RpcConnection, ConnectionClosed } from '../../transport/rpc.js';
import type { AssignmentStore } from '../assignment-store.js';
import type { WorkerContext } from '../context.js';

interface Batch {
  letters: StoredLetter[];
  stored: Deferred<void>;
}

export class LetterOutbox {
  private readonly writes = new Serial();
  private readonly sends = new Serial();
  /** Letters that come while one write is under way share the next. */
  private batch: Batch | undefined;
  private lastId = 0;
  private life = new AbortController();
  private isForwarding = false;
  private failures = 0;
  private cancelRetry: Cancel | undefined;
  /** Identifies a local node's letters to the coordinator. A remote node's list is named by its store. */
  private readonly list: string;

  constructor(
    private readonly context: WorkerContext,
    private readonly store: AssignmentStore,
  ) {
    this.list = randomName(context.platform.random);
  }

  /**
   * Stores the letter for input that a source refused to log, which no checkpoint covers. Resolves when the letter
   * would survive a power cut, and never if the outbox stops first.
   */
  addUnlogged(
    { step, value, reason, sending }: { step: string; value: unknown; reason: string; sending?: Sending },
    maxBytes: number,
  ): Promise<void> {
    const { node, clock, platform } = this.context;
    const time = Math.floor(clock.now());
    const letter: StoredLetter = {
      time,
      step,
      ...contentOf(value, reason, 'unlogged'),
      key: NO_KEY,
      origin: { log: randomName(platform.random), position: 0, at: time },
      branch: 0,
      isSpread: false,
      task: { node, instance: 0, parallelism: 1, isHead: true },
      sending,
      id: ++this.lastId,
    };
    if (!this.batch) {
      const batch: Batch = (this.batch = { letters: [], stored: deferred() });
      const { signal } = this.life;
      void this.writes.run(() => {
        this.batch = undefined;
        return this.write(batch, maxBytes, signal);
      });
    }
    this.batch.letters.push(letter);
    return this.batch.stored.promise;
  }

  /** Sends all that the store holds, in the background. */
  forward(): void {
    const { files = [], replayed = [] } = this.store.checkpoints?.manifest.letters ?? {};
    if (this.isForwarding || files.length + replayed.length === 0 || !this.context.coordinator.assigned)
      return;
    this.isForwarding = true;
    this.cancelRetry?.();
    this.sendOldest().then(
      () => {
        [this.isForwarding, this.failures] = [false, 0];
        this.forward();
      },
      () => {
        this.isForwarding = false;
        this.cancelRetry = this.context.clock.after(backoffMs(++this.failures), () => this.forward());
      },
    );
  }

  /** Resolves when the coordinator knows of every letter that has been replayed here. */
  async reportReplays(): Promise<void> {
    while (this.store.checkpoints?.manifest.letters?.replayed.length) await this.sendOldest();
  }

  /** Which of the coordinator's letters have yet to be replayed, here or anywhere else. */
  async stillListed(letters: StoredLetter[]): Promise<StoredLetter[]> {
    await this.reportReplays();
    const ids = letters.map(({ id }) => id);
    const listed = new Set(await this.connection().call('listedLetters', ids));
    return letters.filter(({ id }) => listed.has(id));
  }

  /** Gives up on letters that are not stored yet, and resolves when the outbox no longer uses the store. */
  async stop(): Promise<void> {
    this.life.abort();
    this.life = new AbortController();
    this.cancelRetry?.();
    if (this.context.isRemote) await Promise.all([this.writes.run(() => {}), this.sends.run(() => {})]);
  }

  private connection(): RpcConnection<CoordinatorApi> {
    const connection = this.context.coordinator.assigned;
    if (!connection) throw new ConnectionClosed('the coordinator is out of reach');
    return connection;
  }

  private async write({ letters, stored }: Batch, maxBytes: number, signal: AbortSignal): Promise<void> {
    const { store, list } = this;
    const { isRemote, clock, coordinator } = this.context;
    for (let failures = 1; !signal.aborted; failures++) {
      try {
        if (isRemote) await (await store.openCheckpoints()).changeLetters({ added: letters, maxBytes });
        else await this.connection().call('collectLetters', { list, letters, evicted: 0, replayed: [] });
        stored.resolve();
        return this.forward();
      } catch (error) {
        if (!(error instanceof ConnectionClosed))
          coordinator.warn(`cannot store dead letters: ${messageOf(error)}; trying again`);
        await pause(clock, backoffMs(failures), signal);
      }
    }
  }

  private sendOldest(): Promise<void> {
    return this.sends.run(async () => {
      const [connection, store] = [this.connection(), this.store.checkpoints];
      if (!store?.manifest.letters) throw new FreshetError('the dead letters have been discarded');
      const oldest = await selectLetters(lettersIn(store), {}).next();
      const letters = oldest.done ? [] : oldest.value;
      const { list, evicted, replayed } = store.manifest.letters;
      await connection.call('collectLetters', { list, letters, evicted, replayed });
      await store.changeLetters({ removed: letters.map(({ id }) => id), reported: replayed });
    });
  }
}
